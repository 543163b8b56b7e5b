// Writes AVIF, through libavif and libaom.
#include <array>
#include <memory>

#include "server/codec/libavif.h"
#include "server/codec/writers.h"

namespace pixmill::codec {
namespace {

struct AvifEncoderLibrary : Libavif {
  PIXMILL_IMPORT(avifImageCreate);
  PIXMILL_IMPORT(avifImageDestroy);
  PIXMILL_IMPORT(avifImageRGBToYUV);
  PIXMILL_IMPORT(avifImageSetProfileICC);
  PIXMILL_IMPORT(avifImageSetMetadataExif);
  PIXMILL_IMPORT(avifEncoderCreate);
  PIXMILL_IMPORT(avifEncoderDestroy);
  PIXMILL_IMPORT(avifEncoderSetCodecSpecificOption);
  PIXMILL_IMPORT(avifEncoderWrite);
  PIXMILL_IMPORT(avifRWDataFree);
};

struct Effort {
  // libavif's, from 10 down to 0.
  int speed;
  // For each sample of the most awkward image.
  int64_t nanoseconds;
};

constexpr std::array<Effort, 9> kEfforts = {
    {{10, 300}, {9, 300}, {8, 600}, {8, 600}, {7, 700}, {6, 800}, {5, 3000}, {4, 4000}, {3, 8000}}};

avifPixelFormat PlanesOf(const Picture& picture, const Encoding& encoding) {
  if (picture.channels == 1) return AVIF_PIXEL_FORMAT_YUV400;
  if (encoding.lossless || encoding.subsampling == Subsampling::k444) {
    return AVIF_PIXEL_FORMAT_YUV444;
  }
  return encoding.subsampling == Subsampling::k422 ? AVIF_PIXEL_FORMAT_YUV422
                                                   : AVIF_PIXEL_FORMAT_YUV420;
}

void Describe(const AvifEncoderLibrary& library, const Picture& picture, const Encoding& encoding,
              avifImage& image) {
  image.yuvRange = AVIF_RANGE_FULL;
  image.matrixCoefficients = encoding.lossless && picture.channels > 1
                                 ? AVIF_MATRIX_COEFFICIENTS_IDENTITY
                                 : AVIF_MATRIX_COEFFICIENTS_BT601;
  if (picture.profile.empty()) {
    image.colorPrimaries = AVIF_COLOR_PRIMARIES_BT709;
    image.transferCharacteristics = AVIF_TRANSFER_CHARACTERISTICS_SRGB;
  } else {
    static_cast<void>(
        library.avifImageSetProfileICC(&image, picture.profile.data(), picture.profile.size()));
  }
  if (encoding.exif.empty()) return;
  static_cast<void>(
      library.avifImageSetMetadataExif(&image, encoding.exif.data(), encoding.exif.size()));
}

avifResult Fill(const AvifEncoderLibrary& library, const Picture& picture, avifImage& image) {
  auto* pixels = const_cast<uint8_t*>(picture.pixels);
  if (picture.channels == 1) {
    image.yuvPlanes[AVIF_CHAN_Y] = pixels;
    image.yuvRowBytes[AVIF_CHAN_Y] = picture.row_bytes();
    return AVIF_RESULT_OK;
  }
  avifRGBImage rgb;
  library.avifRGBImageSetDefaults(&rgb, &image);
  rgb.format = picture.channels == 4 ? AVIF_RGB_FORMAT_RGBA : AVIF_RGB_FORMAT_RGB;
  rgb.pixels = pixels;
  rgb.rowBytes = picture.row_bytes();
  return library.avifImageRGBToYUV(&image, &rgb);
}

void Configure(const AvifEncoderLibrary& library, const Encoding& encoding, avifEncoder& encoder) {
  // libavif's other encoders start threads of their own, and none of them is lossless.
  encoder.codecChoice = AVIF_CODEC_CHOICE_AOM;
  encoder.speed = kEfforts[encoding.effort - 1].speed;
  // As libavif's own quality setting does, which not all of its versions have.
  const int quantizer = ((100 - encoding.quality) * AVIF_QUANTIZER_WORST_QUALITY + 50) / 100;
  encoder.minQuantizer = encoder.maxQuantizer =
      encoding.lossless ? AVIF_QUANTIZER_LOSSLESS : quantizer;
  encoder.minQuantizerAlpha = encoder.maxQuantizerAlpha = AVIF_QUANTIZER_LOSSLESS;
  // Its search for repeated blocks can take 300 bytes a pixel.
  static_cast<void>(library.avifEncoderSetCodecSpecificOption(&encoder, "enable-intrabc", "0"));
}

}  // namespace

Status CheckAvifWriter() { return AvifEncoderLibrary().status(); }

Cost EncodeAvifCost(const Picture& picture, const Encoding& encoding) {
  const avifPixelFormat planes = PlanesOf(picture, encoding);
  const int halves = planes == AVIF_PIXEL_FORMAT_YUV400   ? 2
                     : planes == AVIF_PIXEL_FORMAT_YUV420 ? 3
                     : planes == AVIF_PIXEL_FORMAT_YUV422 ? 4
                                                          : 6;
  const int64_t samples = RoundUp(picture.width, 8) * RoundUp(picture.height, 8) * halves / 2;
  // Alpha is an image of its own, and mostly flat.
  const int64_t alpha = picture.channels == 4 ? picture.width * picture.height : 0;
  const int64_t with_borders = (picture.width + 128) * (picture.height + 128);
  return {5'000'000 + (samples + alpha / 4) * kEfforts[encoding.effort - 1].nanoseconds,
          (4 << 20) + (20 + 2 * halves) * with_borders + 8 * (samples + alpha)};
}

StatusOr<std::vector<uint8_t>> EncodeAvif(const Picture& picture, const Encoding& encoding) {
  const AvifEncoderLibrary library;
  RETURN_IF_ERROR(library.status());
  const std::unique_ptr<avifImage, decltype(&avifImageDestroy)> image(
      library.avifImageCreate(picture.width, picture.height, 8, PlanesOf(picture, encoding)),
      library.avifImageDestroy);
  const std::unique_ptr<avifEncoder, decltype(&avifEncoderDestroy)> encoder(
      library.avifEncoderCreate(), library.avifEncoderDestroy);
  if (image == nullptr || encoder == nullptr) return OutOfMemory();
  Describe(library, picture, encoding, *image);
  Configure(library, encoding, *encoder);
  avifRWData file = AVIF_DATA_EMPTY;
  const std::unique_ptr<avifRWData, decltype(&avifRWDataFree)> release(&file,
                                                                       library.avifRWDataFree);
  avifResult result = Fill(library, picture, *image);
  if (result == AVIF_RESULT_OK)
    result = library.avifEncoderWrite(encoder.get(), image.get(), &file);
  if (result == AVIF_RESULT_OK) return std::vector<uint8_t>(file.data, file.data + file.size);
  if (result == AVIF_RESULT_NO_CODEC_AVAILABLE) {
    return BadRequest("format AVIF needs a libavif that was built with libaom's encoder");
  }
  return absl::InternalError(StrCat("cannot encode an AVIF file: ",
                                    library.avifResultToString(result), " ", encoder->diag.error));
}

}  // namespace pixmill::codec
