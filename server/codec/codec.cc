#include "server/codec/codec.h"

#include <new>

#include "server/base/checked.h"
#include "server/codec/formats.h"

namespace pixmill::codec {
namespace {

struct FormatTraits {
  const char* name;
  StatusOr<ImageInfo> (*read_info)(Bytes);
  StatusOr<Metadata> (*read_metadata)(Bytes);
  Status (*decode)(Bytes, const Canvas&);
  StatusOr<Cost> (*decode_cost)(Bytes, const Canvas&);
  // Null if a header takes a fixed amount.
  int64_t (*header_bytes)(Bytes) = nullptr;
};

// In the order of Format.
constexpr FormatTraits kFormats[] = {
    {"JPEG", ReadJpegInfo, ReadJpegMetadata, DecodeJpeg, DecodeJpegCost},
    {"PNG", ReadPngInfo, ReadPngMetadata, DecodePng, DecodePngCost},
    {"WebP", ReadWebpInfo, ReadWebpMetadata, DecodeWebp, DecodeWebpCost, WebpHeaderBytes},
    {"TIFF", ReadTiffInfo, ReadTiffMetadata, DecodeTiff, DecodeTiffCost, TiffHeaderBytes},
    {"GIF", ReadGifInfo, ReadGifMetadata, DecodeGif, DecodeGifCost},
    {"BMP", ReadBmpInfo, ReadBmpMetadata, DecodeBmp, DecodeBmpCost},
    {"AVIF", ReadAvifInfo, ReadAvifMetadata, DecodeAvif, DecodeAvifCost, HeifHeaderBytes},
    {"HEIC", ReadHeicInfo, ReadHeicMetadata, DecodeHeic, DecodeHeicCost, HeifHeaderBytes},
};

const FormatTraits& TraitsOf(Format format) { return kFormats[static_cast<int>(format)]; }

// It has no pixels.
Canvas CanvasOf(const ImageInfo& info, Color color, DataType dtype, Damage damage) {
  return {.width = info.width,
          .height = info.height,
          .color = color,
          .dtype = color == Color::kStored ? info.stored_dtype : dtype,
          .stored_channels = info.stored_channels,
          .lenient = damage == Damage::kAccept};
}

TensorDesc DescOf(const Canvas& canvas) {
  return {canvas.dtype, {canvas.height, canvas.width, canvas.channels()}};
}

Status Attach(std::span<uint8_t> pixels, Canvas& canvas) {
  if (!canvas.stored() && canvas.dtype != DataType::kUint8 && canvas.dtype != DataType::kUint16) {
    return BadRequest("dtype must be UINT8 or UINT16, not ", NameOf(canvas.dtype));
  }
  canvas.pixels = pixels.data();
  const TensorDesc image = DescOf(canvas);
  if (image.bytes() == std::ssize(pixels)) return OkStatus();
  return BadRequest("a buffer of ", pixels.size(), " bytes does not match the image, ",
                    ToString(image));
}

}  // namespace

const char* FormatName(Format format) { return TraitsOf(format).name; }

int ChannelsOf(Color color) {
  if (color == Color::kGray) return 1;
  return color == Color::kRgb || color == Color::kBgr ? 3 : 4;
}

int64_t HeaderBytes(Bytes file) {
  const StatusOr<Format> format = DetectFormat(file);
  if (!format.ok() || TraitsOf(*format).header_bytes == nullptr) return 0;
  return TraitsOf(*format).header_bytes(file);
}

StatusOr<ImageInfo> ReadInfo(Bytes file, std::optional<BaselineJpeg>* baseline) try {
  ASSIGN_OR_RETURN(const Format format, DetectFormat(file));
  if (format == Format::kJpeg && baseline != nullptr) return ReadJpegHeader(file, *baseline);
  return TraitsOf(format).read_info(file);
} catch (const std::bad_alloc&) {
  return OutOfMemory();
}

StatusOr<Metadata> ReadMetadata(Bytes file) try {
  ASSIGN_OR_RETURN(const Format format, DetectFormat(file));
  return TraitsOf(format).read_metadata(file);
} catch (const std::bad_alloc&) {
  return OutOfMemory();
}

TensorDesc DecodedDesc(const ImageInfo& info, Color color, DataType dtype) {
  return DescOf(CanvasOf(info, color, dtype, Damage::kRefuse));
}

StatusOr<Cost> DecodeCost(Bytes file, const ImageInfo& info, Color color, DataType dtype,
                          Damage damage) try {
  // No host has the memory for more, and up to this no format's sums can overflow.
  constexpr int64_t kMostBytes = int64_t{1} << 44;
  const Canvas canvas = CanvasOf(info, color, dtype, damage);
  if (DescOf(canvas).bytes() > kMostBytes) return Cost{kTooLarge, kTooLarge};
  return TraitsOf(info.format).decode_cost(file, canvas);
} catch (const std::bad_alloc&) {
  return OutOfMemory();
}

Status Decode(Bytes file, Color color, DataType dtype, std::span<uint8_t> pixels,
              Damage damage) try {
  ASSIGN_OR_RETURN(const ImageInfo info, ReadInfo(file));
  Canvas canvas = CanvasOf(info, color, dtype, damage);
  RETURN_IF_ERROR(Attach(pixels, canvas));
  Status status = TraitsOf(info.format).decode(file, canvas);
  if (info.format != Format::kJpeg || !canvas.Excuses(status)) return status;
  return SalvageJpeg(file, 0, 0, canvas);
} catch (const std::bad_alloc&) {
  return OutOfMemory();
}

Status DecodeJpegWindow(Bytes file, const Rectangle& window, Color color, DataType dtype,
                        std::span<uint8_t> pixels, Damage damage) try {
  const auto [left, top, width, height] = window;
  ASSIGN_OR_RETURN(const ImageInfo info, ReadJpegInfo(file));
  if (left < 0 || top < 0 || width < 1 || height < 1 || width > info.width - left ||
      height > info.height - top) {
    return BadRequest("the window is not within the image");
  }
  Canvas canvas = CanvasOf(info, color, dtype, damage);
  canvas.width = width;
  canvas.height = height;
  RETURN_IF_ERROR(Attach(pixels, canvas));
  const Status status = DecodeJpegPart(file, info, left, top, canvas);
  return canvas.Excuses(status) ? SalvageJpeg(file, left, top, canvas) : status;
} catch (const std::bad_alloc&) {
  return OutOfMemory();
}

}  // namespace pixmill::codec
