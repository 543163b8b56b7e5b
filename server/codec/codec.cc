#include "server/codec/codec.h"

#include <new>

#include "server/base/checked.h"
#include "server/codec/formats.h"

namespace pixmill::codec {
namespace {

struct FormatTraits {
  const char* name;
  StatusOr<ImageInfo> (*read_info)(Bytes);
  Status (*decode)(Bytes, const Canvas&);
  StatusOr<Cost> (*decode_cost)(Bytes, const Canvas&);
};

// In the order of Format.
constexpr FormatTraits kFormats[] = {
    {"JPEG", ReadJpegInfo, DecodeJpeg, DecodeJpegCost},
    {"PNG", ReadPngInfo, DecodePng, DecodePngCost},
    {"WebP", ReadWebpInfo, DecodeWebp, DecodeWebpCost},
    {"TIFF", ReadTiffInfo, DecodeTiff, DecodeTiffCost},
};

const FormatTraits& TraitsOf(Format format) { return kFormats[static_cast<int>(format)]; }

Status CheckBuffer(const TensorDesc& image, size_t size) {
  if (image.bytes() == static_cast<int64_t>(size)) return OkStatus();
  return BadRequest("a buffer of ", size, " bytes does not match the image, ", ToString(image));
}

}  // namespace

int ChannelsOf(Color color) {
  if (color == Color::kGray) return 1;
  return color == Color::kRgb || color == Color::kBgr ? 3 : 4;
}

int64_t HeaderBytes(Bytes file) {
  const StatusOr<Format> format = DetectFormat(file);
  if (!format.ok()) return 0;
  if (*format == Format::kTiff) return TiffHeaderBytes(file);
  return *format == Format::kWebp ? WebpHeaderBytes(file) : 0;
}

StatusOr<ImageInfo> ReadInfo(Bytes file, std::optional<BaselineJpeg>* baseline) try {
  ASSIGN_OR_RETURN(const Format format, DetectFormat(file));
  if (format == Format::kJpeg && baseline != nullptr) return ReadJpegHeader(file, *baseline);
  return TraitsOf(format).read_info(file);
} catch (const std::bad_alloc&) {
  return OutOfMemory();
}

StatusOr<Cost> DecodeCost(Bytes file, const ImageInfo& info, Color color, DataType dtype) try {
  // No host has the memory for more, and up to this no format's sums can overflow.
  constexpr int64_t kMostPixels = int64_t{1} << 44;
  if (SaturatingMultiply(info.width, info.height) > kMostPixels) return Cost{kTooLarge, kTooLarge};
  return TraitsOf(info.format).decode_cost(file, {nullptr, info.width, info.height, color, dtype});
} catch (const std::bad_alloc&) {
  return OutOfMemory();
}

Status Decode(Bytes file, Color color, DataType dtype, std::span<uint8_t> pixels) try {
  if (dtype != DataType::kUint8 && dtype != DataType::kUint16) {
    return BadRequest("dtype must be UINT8 or UINT16, not ", NameOf(dtype));
  }
  ASSIGN_OR_RETURN(const ImageInfo info, ReadInfo(file));
  RETURN_IF_ERROR(
      CheckBuffer({dtype, {info.height, info.width, ChannelsOf(color)}}, pixels.size()));
  return TraitsOf(info.format).decode(file, {pixels.data(), info.width, info.height, color, dtype});
} catch (const std::bad_alloc&) {
  return OutOfMemory();
}

Status DecodeJpegWindow(Bytes file, const Rectangle& window, Color color, DataType dtype,
                        std::span<uint8_t> pixels) try {
  const auto [left, top, width, height] = window;
  ASSIGN_OR_RETURN(const ImageInfo info, ReadJpegInfo(file));
  if (left < 0 || top < 0 || width < 1 || height < 1 || width > info.width - left ||
      height > info.height - top) {
    return BadRequest("the window is not within the image");
  }
  RETURN_IF_ERROR(CheckBuffer({dtype, {height, width, ChannelsOf(color)}}, pixels.size()));
  return DecodeJpegPart(file, info, left, top, {pixels.data(), width, height, color, dtype});
} catch (const std::bad_alloc&) {
  return OutOfMemory();
}

}  // namespace pixmill::codec
