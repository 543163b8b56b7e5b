#include "server/codec/like_pillow.h"

#include <algorithm>
#include <cstring>
#include <vector>

#include "server/codec/formats.h"

namespace pixmill::codec {

bool PillowDiffers(Bytes file, const ImageInfo& info) {
  if (info.format == Format::kJpeg) return info.model == Model::kCmyk && !HasAdobeMarker(file);
  return (info.format == Format::kPng || info.format == Format::kTiff) &&
         info.stored_dtype == DataType::kUint16 && info.model != Model::kPalette &&
         info.model != Model::kOther;
}

Status DecodeLikePillow(Bytes file, const ImageInfo& info, Damage damage,
                        std::span<uint8_t> pixels) {
  if (!PillowDiffers(file, info))
    return Decode(file, Color::kRgb, DataType::kUint8, pixels, damage);
  std::vector<uint8_t> stored(DecodedDesc(info, Color::kStored, DataType::kUint8).bytes());
  RETURN_IF_ERROR(Decode(file, Color::kStored, DataType::kUint8, stored, damage));
  const auto byte_at = [&](size_t index) -> uint32_t {
    if (info.format == Format::kJpeg) return 255 - stored[index];
    uint16_t sample = 0;
    std::memcpy(&sample, &stored[2 * index], sizeof(sample));
    return info.stored_channels == 1 ? std::min<uint32_t>(sample, 255) : sample >> 8;
  };
  for (size_t i = 0; i < pixels.size(); ++i) {
    const size_t first = i / 3 * info.stored_channels;
    const uint32_t level = byte_at(first + (info.model == Model::kGray ? 0 : i % 3));
    pixels[i] = info.model == Model::kCmyk ? LightThrough(level, byte_at(first + 3), 255) : level;
  }
  return OkStatus();
}

std::optional<RgbColor> TransparentColor(Bytes file, const ImageInfo& info) {
  if (!info.has_alpha) return std::nullopt;
  if (info.format == Format::kPng) return PngTransparentColor(file, info);
  return info.format == Format::kGif ? GifTransparentColor(file) : std::nullopt;
}

void ReplaceColor(const RgbColor& from, const RgbColor& to, std::span<uint8_t> pixels) {
  for (size_t at = 0; at < pixels.size(); at += from.size()) {
    const std::span<uint8_t> pixel = pixels.subspan(at, from.size());
    if (std::ranges::equal(pixel, from)) std::ranges::copy(to, pixel.begin());
  }
}

}  // namespace pixmill::codec
