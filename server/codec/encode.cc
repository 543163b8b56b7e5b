#include "server/codec/encode.h"

#include <algorithm>

#include "server/codec/color_profile.h"
#include "server/codec/writers.h"

namespace pixmill::codec {
namespace {

struct FormatWriter {
  Format format;
  int64_t longest_side;
  StatusOr<std::vector<uint8_t>> (*encode)(const Picture&, const Encoding&);
  Cost (*cost)(const Picture&, const Encoding&);
};

constexpr FormatWriter kWriters[] = {
    {Format::kJpeg, 65500, EncodeJpeg, EncodeJpegCost},
    // Not PNG's own 2^31 - 1: libpng counts a row's bytes in 32 bits, and a pixel has up to 8.
    {Format::kPng, 1 << 28, EncodePng, EncodePngCost},
    {Format::kWebp, 16383, EncodeWebp, EncodeWebpCost},
    // Not AVIF's own 65,536: libavif refuses to read more than the square of this.
    {Format::kAvif, 16384, EncodeAvif, EncodeAvifCost},
};

// What a JPEG file can hold.
constexpr int64_t kMostProfileBytes = int64_t{255} * 65519;

const FormatWriter* WriterOf(const Encoding& encoding) {
  const FormatWriter* writer = std::ranges::find(kWriters, encoding.format, &FormatWriter::format);
  return writer != std::end(kWriters) ? writer : nullptr;
}

Picture PictureOf(const Encoding& encoding, const TensorDesc& image, const uint8_t* pixels) {
  const bool is_grey = image.shape[2] == 1 && encoding.format != Format::kWebp;
  const bool suits = is_grey ? IsGreyProfile(encoding.profile) : IsRgbProfile(encoding.profile);
  return {.pixels = pixels,
          .width = image.shape[1],
          .height = image.shape[0],
          .channels = static_cast<int>(image.shape[2]),
          .dtype = image.dtype,
          .profile = suits ? Bytes(encoding.profile) : Bytes()};
}

Status CheckImage(const FormatWriter& writer, const TensorDesc& image) {
  if (image.rank() != 3 || (image.shape[2] != 1 && image.shape[2] != 3 && image.shape[2] != 4)) {
    return BadRequest("the input must be one [H,W,C] image of 1, 3 or 4 channels, not ",
                      ToString(image));
  }
  const bool takes_16_bits = writer.format == Format::kPng;
  if (image.dtype != DataType::kUint8 && !(takes_16_bits && image.dtype == DataType::kUint16)) {
    return BadRequest(FormatName(writer.format), " takes UINT8", takes_16_bits ? " or UINT16" : "",
                      ", not ", NameOf(image.dtype));
  }
  for (const int64_t side : {image.shape[0], image.shape[1]}) {
    if (side < 1 || side > writer.longest_side) {
      return BadRequest(FormatName(writer.format), " takes 1 to ", writer.longest_side,
                        " pixels a side, not ", image.shape[1], "x", image.shape[0]);
    }
  }
  return OkStatus();
}

}  // namespace

Status CheckEncodable(const Encoding& encoding, const TensorDesc& image) {
  const FormatWriter* writer = WriterOf(encoding);
  if (writer == nullptr) return BadRequest("format must be PNG, JPEG, WebP or AVIF");
  if (encoding.quality < 1 || encoding.quality > 100) {
    return BadRequest("quality must be 1 to 100, not ", encoding.quality);
  }
  if (encoding.effort < 1 || encoding.effort > 9) {
    return BadRequest("effort must be 1 to 9, not ", encoding.effort);
  }
  RETURN_IF_ERROR(CheckImage(*writer, image));
  if (std::ssize(PictureOf(encoding, image, nullptr).profile) > kMostProfileBytes) {
    return BadRequest("keep_profile: the profile is over ", kMostProfileBytes, " bytes");
  }
  return encoding.format == Format::kAvif ? CheckAvifWriter() : OkStatus();
}

Cost EncodeCost(const Encoding& encoding, const TensorDesc& image) {
  const int64_t metadata = std::ssize(encoding.profile) + std::ssize(encoding.exif);
  return WriterOf(encoding)->cost(PictureOf(encoding, image, nullptr), encoding) +
         Cost{50 * metadata, (1 + kGrowth) * metadata};
}

StatusOr<std::vector<uint8_t>> Encode(const Encoding& encoding, const TensorDesc& image,
                                      Bytes pixels) try {
  RETURN_IF_ERROR(CheckEncodable(encoding, image));
  if (image.bytes() != std::ssize(pixels)) {
    return BadRequest("a buffer of ", pixels.size(), " bytes does not match ", ToString(image));
  }
  return WriterOf(encoding)->encode(PictureOf(encoding, image, pixels.data()), encoding);
} catch (const std::bad_alloc&) {
  return OutOfMemory();
}

StatusOr<std::vector<uint8_t>> JpegHeaderFor(const Encoding& encoding, const TensorDesc& image) {
  return EncodeJpeg(PictureOf(encoding, image, nullptr), encoding);
}

}  // namespace pixmill::codec
