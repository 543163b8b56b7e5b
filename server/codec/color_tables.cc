// Profiles that are more than curves and a matrix, CMYK's among them. lcms2 applies them.
#include <algorithm>

#include "server/codec/color_profile.h"
#include "server/codec/formats.h"
#include "server/codec/lcms.h"

namespace pixmill::codec {
namespace {

cmsUInt32Number LcmsLayout(int space, int colors, int64_t channels, DataType dtype) {
  return COLORSPACE_SH(space) | CHANNELS_SH(colors) | EXTRA_SH(channels - colors) |
         BYTES_SH(SizeOf(dtype));
}

// It leaves the results' alpha as it is.
void TransformPixels(cmsHTRANSFORM transform, Bytes from, std::span<uint8_t> to, int64_t count) {
  constexpr int64_t kRun = 1 << 20;
  const int64_t from_bytes = std::ssize(from) / count;
  const int64_t to_bytes = std::ssize(to) / count;
  for (int64_t first = 0; first < count; first += kRun) {
    cmsDoTransform(transform, &from[first * from_bytes], &to[first * to_bytes],
                   std::min(kRun, count - first));
  }
}

}  // namespace

StatusOr<Cost> CostThroughTables(Bytes file, const ImageInfo& info, DataType dtype, Damage damage) {
  constexpr int64_t kNanosecondsToPrepare = 150'000'000;
  constexpr int64_t kNanosecondsPerPixel = 60;
  ASSIGN_OR_RETURN(const Metadata metadata, ReadMetadata(file));
  ASSIGN_OR_RETURN(Cost cost, DecodeCost(file, info, Color::kRgba, dtype, damage));
  if (info.model == Model::kCmyk) {
    ASSIGN_OR_RETURN(const Cost inks, DecodeCost(file, info, Color::kStored, dtype, damage));
    cost =
        (info.has_alpha ? cost + inks : Cost{cost.nanoseconds, std::max(cost.bytes, inks.bytes)}) +
        Cost{.bytes = DecodedDesc(info, Color::kStored, dtype).bytes()};
  }
  const int64_t profile_bytes = std::ssize(metadata.profile);
  return cost + Cost{kNanosecondsToPrepare + 100 * profile_bytes, Lcms::MostBytes(profile_bytes)} +
         Cost{SaturatingMultiply(SaturatingMultiply(info.width, info.height), kNanosecondsPerPixel),
              profile_bytes};
}

Status DecodeThroughTables(Bytes file, DataType dtype, std::span<uint8_t> pixels,
                           Damage damage) try {
  ASSIGN_OR_RETURN(const ImageInfo info, ReadInfo(file));
  ASSIGN_OR_RETURN(const Metadata metadata, ReadMetadata(file));
  const Lcms lcms(std::ssize(metadata.profile));
  const Lcms::Profile own = lcms.Open(metadata.profile);
  const Lcms::Profile srgb(cmsCreate_sRGBProfileTHR(lcms.context()), cmsCloseProfile);
  const bool cmyk = info.model == Model::kCmyk;
  const cmsUInt32Number rgba = LcmsLayout(PT_RGB, 3, 4, dtype);
  std::unique_ptr<void, decltype(&cmsDeleteTransform)> transform(nullptr, cmsDeleteTransform);
  if (own != nullptr && srgb != nullptr) {
    const bool grey = cmsGetColorSpace(own.get()) == cmsSigGrayData;
    const cmsUInt32Number source =
        cmyk ? LcmsLayout(PT_CMYK, 4, info.stored_channels, info.stored_dtype)
             : (grey ? LcmsLayout(PT_GRAY, 1, 4, dtype) : rgba);
    // Its table for grey would have only 33 entries.
    const cmsUInt32Number flags = grey ? cmsFLAGS_GRIDPOINTS(255) : 0;
    transform.reset(cmsCreateTransformTHR(lcms.context(), own.get(), source, srgb.get(), rgba,
                                          INTENT_PERCEPTUAL, flags));
  }

  if (transform == nullptr || !cmyk || info.has_alpha) {
    RETURN_IF_ERROR(Decode(file, Color::kRgba, dtype, pixels, damage));
  } else {
    std::ranges::fill(pixels, 0xff);
  }
  if (transform == nullptr) return OkStatus();
  std::vector<uint8_t> inks(cmyk ? DecodedDesc(info, Color::kStored, dtype).bytes() : 0);
  if (cmyk) RETURN_IF_ERROR(Decode(file, Color::kStored, dtype, inks, damage));
  TransformPixels(transform.get(), cmyk ? inks : pixels, pixels, info.width * info.height);
  return OkStatus();
} catch (const std::bad_alloc&) {
  return OutOfMemory();
}

}  // namespace pixmill::codec
