// The few kinds of file that Pillow's convert("RGB") reads in another way than Decode().
#pragma once

#include <array>
#include <optional>

#include "server/codec/codec.h"

namespace pixmill::codec {

using RgbColor = std::array<uint8_t, 3>;

// Without it, a CMYK JPEG's inks are not inverted.
bool HasAdobeMarker(std::span<const uint8_t> jpeg);

bool PillowDiffers(std::span<const uint8_t> file, const ImageInfo& info);

// As Decode() to RGB bytes. Where Pillow differs, it first decodes the stored samples, on the heap.
Status DecodeLikePillow(std::span<const uint8_t> file, const ImageInfo& info, Damage damage,
                        std::span<uint8_t> pixels);

// The one colour that still counts as transparent after convert("RGB"), if the file names one.
std::optional<RgbColor> TransparentColor(std::span<const uint8_t> file, const ImageInfo& info);
std::optional<RgbColor> PngTransparentColor(std::span<const uint8_t> file, const ImageInfo& info);
std::optional<RgbColor> GifTransparentColor(std::span<const uint8_t> file);

void ReplaceColor(const RgbColor& from, const RgbColor& to, std::span<uint8_t> pixels);

}  // namespace pixmill::codec
