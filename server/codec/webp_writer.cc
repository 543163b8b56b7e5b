// Writes WebP, through libwebp.
#include <webp/encode.h>

#include <algorithm>
#include <memory>

#include "server/codec/writers.h"

namespace pixmill::codec {

// Of noise, the worst case. Grey takes as long as colour.
Cost EncodeWebpCost(const Picture& picture, int quality) {
  const int64_t width = RoundUp(picture.width, 16);
  const int64_t pixels = width * RoundUp(picture.height, 16);
  // Most of it is libwebp's record of each decision that it will code.
  const int64_t bytes_per_pixel = (quality <= 75 ? 24 : quality <= 90 ? 32 : 44);
  const Cost color{200 * pixels, (256 << 10) + 32 * width + bytes_per_pixel * pixels};
  if (picture.channels < 4) return color;
  // Alpha is a lossless image of its own, which is written first.
  return {2 * color.nanoseconds, std::max(color.bytes, (4 << 20) + 48 * pixels)};
}

StatusOr<std::vector<uint8_t>> EncodeWebp(const Picture& picture, int quality) {
  Picture source = picture;
  std::vector<uint8_t> rgb;
  if (picture.channels == 1) {  // WebP has no grey.
    rgb.resize(picture.width * picture.height * 3);
    const Canvas canvas{rgb.data(), picture.width, picture.height};
    canvas.Put(0, 0, picture.pixels, 1, picture.width * picture.height);
    source = {rgb.data(), picture.width, picture.height, 3};
  }

  WebPConfig config;
  WebPPicture webp;
  if (WebPConfigPreset(&config, WEBP_PRESET_DEFAULT, static_cast<float>(quality)) == 0 ||
      WebPPictureInit(&webp) == 0) {
    return absl::InternalError("libwebp is incompatible");
  }
  const std::unique_ptr<WebPPicture, decltype(&WebPPictureFree)> release(&webp, WebPPictureFree);
  std::vector<uint8_t> file;
  webp.width = static_cast<int>(source.width);
  webp.height = static_cast<int>(source.height);
  webp.custom_ptr = &file;
  webp.writer = [](const uint8_t* data, size_t size, const WebPPicture* owner) {
    return TryAppend(*static_cast<std::vector<uint8_t>*>(owner->custom_ptr), {data, size}) ? 1 : 0;
  };
  const auto import_pixels = source.channels == 4 ? WebPPictureImportRGBA : WebPPictureImportRGB;
  if (import_pixels(&webp, source.pixels, static_cast<int>(source.row_bytes())) != 0 &&
      WebPEncode(&config, &webp) != 0) {
    return file;
  }
  if (webp.error_code == VP8_ENC_ERROR_PARTITION0_OVERFLOW ||
      webp.error_code == VP8_ENC_ERROR_PARTITION_OVERFLOW ||
      webp.error_code == VP8_ENC_ERROR_FILE_TOO_BIG) {
    return BadRequest("the image has too much detail for a WebP file; lower its size or quality");
  }
  return OutOfMemory();  // The other errors are of arguments, which have been checked.
}

}  // namespace pixmill::codec
