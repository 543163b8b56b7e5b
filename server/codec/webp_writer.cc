// Writes WebP, through libwebp.
#include <webp/encode.h>
#include <webp/mux.h>

#include <algorithm>
#include <array>
#include <memory>

#include "server/codec/writers.h"

namespace pixmill::codec {
namespace {

struct Effort {
  // libwebp's: a lossy method, and a lossless preset. The last preset, 9, can take minutes.
  int method;
  int preset;
  // For each pixel of the most awkward image.
  int64_t lossy_nanoseconds;
  int64_t lossless_nanoseconds;
};

constexpr std::array<Effort, 9> kEfforts = {{{0, 0, 160, 100},
                                             {1, 1, 180, 300},
                                             {2, 2, 180, 400},
                                             {3, 3, 200, 500},
                                             {3, 4, 200, 500},
                                             {4, 6, 200, 700},
                                             {5, 7, 300, 1000},
                                             {5, 7, 300, 1000},
                                             {6, 8, 600, 1500}}};

bool Configure(const Encoding& encoding, bool has_alpha, WebPConfig& config) {
  if (WebPConfigPreset(&config, WEBP_PRESET_DEFAULT, static_cast<float>(encoding.quality)) == 0) {
    return false;
  }
  const Effort& effort = kEfforts[encoding.effort - 1];
  // Method 6 would write alpha with the last lossless preset.
  config.method = has_alpha ? std::min(effort.method, 5) : effort.method;
  if (!encoding.lossless) return true;
  config.exact = 1;  // Keeps the colour of transparent pixels.
  return WebPConfigLosslessPreset(&config, effort.preset) != 0;
}

StatusOr<std::vector<uint8_t>> EncodePixels(const Picture& picture, const Encoding& encoding) {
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
  if (!Configure(encoding, picture.channels == 4, config) || WebPPictureInit(&webp) == 0) {
    return absl::InternalError("libwebp is incompatible");
  }
  const std::unique_ptr<WebPPicture, decltype(&WebPPictureFree)> release(&webp, WebPPictureFree);
  std::vector<uint8_t> file;
  webp.use_argb = encoding.lossless ? 1 : 0;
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

StatusOr<std::vector<uint8_t>> WithMetadata(Bytes file, Bytes profile, Bytes exif) {
  const WebPData plain{file.data(), file.size()};
  const std::unique_ptr<WebPMux, decltype(&WebPMuxDelete)> mux(WebPMuxCreate(&plain, 0),
                                                               WebPMuxDelete);
  const auto add = [&](const char* name, Bytes bytes) {
    const WebPData data{bytes.data(), bytes.size()};
    return bytes.empty() || WebPMuxSetChunk(mux.get(), name, &data, 0) == WEBP_MUX_OK;
  };
  WebPData whole{};
  const std::unique_ptr<WebPData, decltype(&WebPDataClear)> release(&whole, WebPDataClear);
  if (mux == nullptr || !add("ICCP", profile) || !add("EXIF", exif) ||
      WebPMuxAssemble(mux.get(), &whole) != WEBP_MUX_OK) {
    return OutOfMemory();
  }
  return std::vector<uint8_t>(whole.bytes, whole.bytes + whole.size);
}

}  // namespace

// Of noise, the worst case. Grey takes as long as colour.
Cost EncodeWebpCost(const Picture& picture, const Encoding& encoding) {
  const Effort& effort = kEfforts[encoding.effort - 1];
  const int64_t width = RoundUp(picture.width, 16);
  const int64_t pixels = width * RoundUp(picture.height, 16);
  if (encoding.lossless) {
    const int64_t histograms = std::min<int64_t>(700 * pixels, 28 << 20);
    return {effort.lossless_nanoseconds * pixels, (1 << 20) + histograms + 44 * pixels};
  }
  // Most of it is libwebp's record of each decision that it will code.
  const int64_t bytes_per_pixel = (encoding.quality <= 75 ? 24 : encoding.quality <= 90 ? 32 : 44);
  const Cost color{effort.lossy_nanoseconds * pixels,
                   (256 << 10) + 32 * width + bytes_per_pixel * pixels};
  if (picture.channels < 4) return color;
  // Alpha is a lossless image of its own, which is written first.
  return {2 * color.nanoseconds, std::max(color.bytes, (4 << 20) + 48 * pixels)};
}

StatusOr<std::vector<uint8_t>> EncodeWebp(const Picture& picture, const Encoding& encoding) {
  ASSIGN_OR_RETURN(std::vector<uint8_t> file, EncodePixels(picture, encoding));
  if (picture.profile.empty() && encoding.exif.empty()) return file;
  return WithMetadata(file, picture.profile, encoding.exif);
}

}  // namespace pixmill::codec
