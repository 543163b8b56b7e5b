#include "server/codec/encode.h"

#include <algorithm>

#include "server/codec/writers.h"

namespace pixmill::codec {
namespace {

struct FormatWriter {
  Format format;
  const char* name;
  int64_t longest_side;
};

constexpr FormatWriter kWriters[] = {
    {Format::kJpeg, "JPEG", 65500},
    // Not PNG's own 2^31 - 1: libpng counts a row's bytes in 32 bits, and a pixel has up to 8.
    {Format::kPng, "PNG", int64_t{1} << 28},
    {Format::kWebp, "WebP", 16383},
};

Picture PictureOf(const TensorDesc& image, const uint8_t* pixels) {
  return {pixels, image.shape[1], image.shape[0], static_cast<int>(image.shape[2]), image.dtype};
}

}  // namespace

Status CheckEncodable(Format format, const TensorDesc& image) {
  const FormatWriter* writer = std::ranges::find(kWriters, format, &FormatWriter::format);
  if (writer == std::end(kWriters)) return BadRequest("format must be PNG, JPEG or WebP, not TIFF");
  if (image.rank() != 3 || (image.shape[2] != 1 && image.shape[2] != 3 && image.shape[2] != 4)) {
    return BadRequest("the input must be one [H,W,C] image of 1, 3 or 4 channels, not ",
                      ToString(image));
  }
  const bool takes_16_bits = format == Format::kPng;
  if (image.dtype != DataType::kUint8 && !(takes_16_bits && image.dtype == DataType::kUint16)) {
    return BadRequest(writer->name, " takes UINT8", takes_16_bits ? " or UINT16" : "", ", not ",
                      NameOf(image.dtype));
  }
  for (const int64_t side : {image.shape[0], image.shape[1]}) {
    if (side < 1 || side > writer->longest_side) {
      return BadRequest(writer->name, " takes 1 to ", writer->longest_side, " pixels a side, not ",
                        image.shape[1], "x", image.shape[0]);
    }
  }
  return OkStatus();
}

Cost EncodeCost(Format format, int quality, const TensorDesc& image) {
  const Picture picture = PictureOf(image, nullptr);
  if (format == Format::kPng) return EncodePngCost(picture);
  return (format == Format::kJpeg ? EncodeJpegCost : EncodeWebpCost)(picture, quality);
}

StatusOr<std::vector<uint8_t>> Encode(Format format, int quality, const TensorDesc& image,
                                      Bytes pixels) try {
  RETURN_IF_ERROR(CheckEncodable(format, image));
  if (image.bytes() != std::ssize(pixels)) {
    return BadRequest("a buffer of ", pixels.size(), " bytes does not match ", ToString(image));
  }
  const Picture picture = PictureOf(image, pixels.data());
  if (format == Format::kPng) return EncodePng(picture);
  if (quality < 1 || quality > 100) return BadRequest("quality must be 1 to 100, not ", quality);
  return format == Format::kJpeg ? EncodeJpeg(picture, quality) : EncodeWebp(picture, quality);
} catch (const std::bad_alloc&) {
  return OutOfMemory();
}

}  // namespace pixmill::codec
