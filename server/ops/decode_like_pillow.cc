#include "server/ops/decode_like_pillow.h"

#include "server/codec/like_pillow.h"

namespace pixmill {

Status CheckLikePillow(const v1::Decode& decode) {
  const bool plain = decode.color() <= v1::ConvertColor::RGB &&
                     decode.dtype() <= v1::Tensor::UINT8 && !decode.stored();
  if (!plain) return BadRequest("like_pillow gives only RGB and UINT8");
  if (decode.to_srgb() || decode.keep_alpha() || !decode.background().empty()) {
    return BadRequest("like_pillow excludes to_srgb, background and keep_alpha");
  }
  return OkStatus();
}

Status OpenLikePillow(const v1::Decode& decode, std::span<const uint8_t> file,
                      const codec::ImageInfo& info, ImageFile& opened) {
  if (!codec::PillowDiffers(file, info)) return OkStatus();
  const codec::Damage damage = decode.lenient() ? codec::Damage::kAccept : codec::Damage::kRefuse;
  constexpr codec::Color kStored = codec::Color::kStored;
  ASSIGN_OR_RETURN(codec::Cost cost,
                   codec::DecodeCost(file, info, kStored, DataType::kUint8, damage));
  cost.bytes += codec::DecodedDesc(info, kStored, DataType::kUint8).bytes();
  cost.nanoseconds += 3 * opened.image.bytes();
  opened.has_windows = false;
  opened.effort = 0;
  opened.record = [info, damage, cost](PlanBuilder& builder, const ImageFile& image,
                                       const DecodeTarget& target) {
    const auto convert = [info, damage, bytes = image.image.bytes()](
                             const HostBytes& input,
                             const HostAllocator& allocate) -> StatusOr<HostBytes> {
      ASSIGN_OR_RETURN(HostBytes pixels, allocate(bytes));
      RETURN_IF_ERROR(codec::DecodeLikePillow(input.span(), info, damage, pixels.span()));
      return pixels;
    };
    builder.AddCodecTime(cost.nanoseconds);
    builder.AddDecoderMemory(cost.bytes);
    builder.AddStageBefore(target.file, target.pixels, convert);
  };
  return OkStatus();
}

}  // namespace pixmill
