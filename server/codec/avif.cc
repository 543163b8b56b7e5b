// Reads AVIF, through libavif.
#include <algorithm>
#include <bit>
#include <cstring>
#include <vector>

#include "server/codec/heif_boxes.h"
#include "server/codec/libavif.h"

namespace pixmill::codec {
namespace {

Bytes BytesOf(const avifRWData& data) { return {data.data, data.size}; }

// As in Pillow, the file's own turn and mirror overrule EXIF's orientation, even when it has none.
int OrientationOf(const avifImage& image) {
  // By quarter turns anticlockwise, and then no mirror, top for bottom, or left for right.
  constexpr int kOrientations[4][3] = {{1, 4, 2}, {8, 5, 7}, {3, 2, 4}, {6, 7, 5}};
  const int turns = (image.transformFlags & AVIF_TRANSFORM_IROT) != 0 ? image.irot.angle % 4 : 0;
  const int mirror = (image.transformFlags & AVIF_TRANSFORM_IMIR) != 0
                         ? 1 + std::bit_cast<uint8_t>(image.imir) % 2
                         : 0;
  if (turns != 0 || mirror != 0) return kOrientations[turns][mirror];
  return HasOrientation(BytesOf(image.exif)) ? 1 : OrientationIn({}, BytesOf(image.xmp));
}

// In BT.601, BT.709 or BT.2020.
bool IsUsualYuv(const avifImage& image) {
  constexpr avifMatrixCoefficients kMatrices[] = {1, 2, 5, 6, 9, 12};
  return image.yuvFormat != AVIF_PIXEL_FORMAT_YUV400 &&
         std::ranges::count(kMatrices, image.matrixCoefficients) > 0;
}

// In place. Pillow's libavif does this to such an opaque image before it converts it to 8 bits.
void DropLowBits(avifImage& image) {
  const bool halved = image.yuvFormat == AVIF_PIXEL_FORMAT_YUV420;
  for (int c = 0; c < AVIF_PLANE_COUNT_YUV; ++c) {
    const int64_t width =
        c == 0 || image.yuvFormat == AVIF_PIXEL_FORMAT_YUV444 ? image.width : (image.width + 1) / 2;
    const int64_t height = c == 0 || !halved ? image.height : (image.height + 1) / 2;
    for (int64_t y = 0; y < height; ++y) {
      uint8_t* row = image.yuvPlanes[c] + y * image.yuvRowBytes[c];
      for (int64_t x = 0; x < width; ++x) {
        uint16_t value = 0;
        std::memcpy(&value, row + 2 * x, sizeof(value));
        row[x] = static_cast<uint8_t>(value >> (image.depth - 8));
      }
    }
  }
  image.depth = 8;
}

class Reader {
 public:
  explicit Reader(Bytes file) : file_(file) {}
  ~Reader() {
    if (decoder_ != nullptr) library_.avifDecoderDestroy(decoder_);
  }
  Reader(const Reader&) = delete;
  Reader& operator=(const Reader&) = delete;

  StatusOr<ImageInfo> ReadHeader() {
    if (!library_.status().ok()) return BadImage(library_.status().message());
    ASSIGN_OR_RETURN(boxes_, HeifBoxes::Read(file_, Format::kAvif));
    ASSIGN_OR_RETURN(load_, boxes_->Load());
    decoder_ = library_.avifDecoderCreate();
    if (decoder_ == nullptr) return OutOfMemory();
    // Its other decoders do not keep to imageSizeLimit.
    decoder_->codecChoice = AVIF_CODEC_CHOICE_DAV1D;
    decoder_->imageDimensionLimit = 0;
    decoder_->imageCountLimit = kMostFrames;
    // Older versions of libheif break these rules.
    decoder_->strictFlags = AVIF_STRICT_DISABLED;
    RETURN_IF_ERROR(Check(library_.avifDecoderSetIOMemory(decoder_, file_.data(), file_.size())));
    RETURN_IF_ERROR(Check(library_.avifDecoderParse(decoder_)));
    const avifImage& image = *decoder_->image;
    if (image.width == 0 || image.height == 0) return BadImage("the AVIF file has no pixels");
    const bool grey = image.yuvFormat == AVIF_PIXEL_FORMAT_YUV400;
    const bool has_alpha = decoder_->alphaPresent != 0;
    return ImageInfo{.format = Format::kAvif,
                     .width = image.width,
                     .height = image.height,
                     .orientation = OrientationOf(image),
                     .model = grey ? Model::kGray : Model::kRgb,
                     .has_alpha = has_alpha,
                     .depth = static_cast<int>(image.depth),
                     .stored_channels = (grey ? 1 : 3) + (has_alpha ? 1 : 0),
                     .stored_dtype = image.depth > 8 ? DataType::kUint16 : DataType::kUint8};
  }

  Metadata ReadMetadata() const {
    const avifImage& image = *decoder_->image;
    return {CopyOf(BytesOf(image.icc)), NclxOf(image.colorPrimaries, image.transferCharacteristics),
            CopyOf(BareExif(BytesOf(image.exif))), CopyOf(BytesOf(image.xmp)),
            FrameCount(decoder_->imageCount)};
  }

  // libavif keeps a decoder for each part, with its pictures, until the end.
  Cost CostOf(const Canvas& canvas) const {
    const int64_t pixels = canvas.width * canvas.height;
    // Four planes of two bytes, or the same interleaved.
    constexpr int64_t kPixelBytes = 8;
    constexpr int64_t kDecoderBytes = 1 << 20;
    // Any of them may be as large as the largest.
    const int64_t coded = std::max(load_.coded_pixels, load_.parts * load_.largest_picture);
    return {40 * coded + 150 * load_.coded_bytes + 20 * pixels + 500'000 * load_.parts,
            HeifHeaderBytes(file_) + kDecoderBytes * load_.parts +
                kPixelBytes * (coded + load_.composed_pixels) +
                RgbChannels() * RgbBytes(canvas) * pixels};
  }

  Status ReadPixels(const Canvas& canvas) {
    // A picture's own header may state any size.
    decoder_->imageSizeLimit = static_cast<uint32_t>(
        std::clamp<int64_t>(load_.largest_picture, 1, decoder_->imageSizeLimit));
    const uint32_t depth = decoder_->image->depth;
    RETURN_IF_ERROR(Check(library_.avifDecoderNextImage(decoder_)));
    const avifImage& image = *decoder_->image;
    RETURN_IF_ERROR(CheckSize(canvas, image.width, image.height));
    if (image.depth != depth) return BadImage("the AVIF file's headers disagree about its depth");
    if (depth > 8 && canvas.dtype == DataType::kUint8 && RgbChannels() == 3 && IsUsualYuv(image)) {
      DropLowBits(*decoder_->image);
    }
    return RgbBytes(canvas) == 1 ? Convert<uint8_t>(canvas) : Convert<uint16_t>(canvas);
  }

 private:
  Status Check(avifResult result) const {
    if (result == AVIF_RESULT_OK) return OkStatus();
    if (result == AVIF_RESULT_OUT_OF_MEMORY) return OutOfMemory();
    const bool has_detail = decoder_->diag.error[0] != '\0';
    return boxes_->Failure(has_detail ? decoder_->diag.error : library_.avifResultToString(result));
  }

  // The same channels as Pillow asks for, since libavif rounds differently for others.
  int64_t RgbChannels() const { return decoder_->alphaPresent != 0 ? 4 : 3; }
  int64_t RgbBytes(const Canvas& canvas) const {
    return decoder_->image->depth > 8 ? SizeOf(canvas.dtype) : 1;
  }

  template <typename Sample>
  Status Convert(const Canvas& canvas) const {
    const int64_t pixels = canvas.width * canvas.height;
    std::vector<Sample> samples(pixels * RgbChannels());
    avifRGBImage rgb;
    library_.avifRGBImageSetDefaults(&rgb, decoder_->image);
    if (!canvas.stored()) rgb.depth = 8 * sizeof(Sample);
    rgb.format = RgbChannels() == 4 ? AVIF_RGB_FORMAT_RGBA : AVIF_RGB_FORMAT_RGB;
    rgb.pixels = reinterpret_cast<uint8_t*>(samples.data());
    rgb.rowBytes = canvas.width * RgbChannels() * sizeof(Sample);
    const avifResult result = library_.avifImageYUVToRGB(decoder_->image, &rgb);
    if (result == AVIF_RESULT_REFORMAT_FAILED) {
      return BadImage("an AVIF file with matrix coefficients ", decoder_->image->matrixCoefficients,
                      " is not supported");
    }
    RETURN_IF_ERROR(Check(result));
    canvas.Put(0, 0, samples.data(), static_cast<int>(RgbChannels()), pixels);
    return OkStatus();
  }

  Bytes file_;
  Libavif library_;
  std::optional<HeifBoxes> boxes_;
  HeifLoad load_;
  avifDecoder* decoder_ = nullptr;
};

}  // namespace

StatusOr<ImageInfo> ReadAvifInfo(Bytes file) { return Reader(file).ReadHeader(); }

StatusOr<Metadata> ReadAvifMetadata(Bytes file) {
  Reader reader(file);
  RETURN_IF_ERROR(reader.ReadHeader().status());
  return reader.ReadMetadata();
}

StatusOr<Cost> DecodeAvifCost(Bytes file, const Canvas& canvas) {
  Reader reader(file);
  RETURN_IF_ERROR(reader.ReadHeader().status());
  return reader.CostOf(canvas);
}

Status DecodeAvif(Bytes file, const Canvas& canvas) {
  Reader reader(file);
  RETURN_IF_ERROR(reader.ReadHeader().status());
  return reader.ReadPixels(canvas);
}

}  // namespace pixmill::codec
