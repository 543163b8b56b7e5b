// The few kinds of file that Pillow's convert("RGB") reads in another way than Decode().
#pragma once

#include "server/codec/codec.h"

namespace pixmill::codec {

// Without it, a CMYK JPEG's inks are not inverted.
bool HasAdobeMarker(std::span<const uint8_t> jpeg);

bool PillowDiffers(std::span<const uint8_t> file, const ImageInfo& info);

// For such a file: as Decode() to RGB bytes. It first decodes the stored samples, on the heap.
Status DecodeLikePillow(std::span<const uint8_t> file, const ImageInfo& info, Damage damage,
                        std::span<uint8_t> pixels);

}  // namespace pixmill::codec
