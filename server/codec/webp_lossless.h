// The start of a lossless WebP stream. It may declare 65,536 groups of prefix codes at 20 bits
// each, and libwebp builds tables of 12 KiB for every one before it decodes a pixel.
#pragma once

#include <cstdint>
#include <span>

namespace pixmill::codec {

struct LosslessCodes {
  int64_t groups = 1;
  int64_t cached_colors = 0;
};

// `stream` starts after the fields that give the size. One that is damaged before its groups has
// one, since libwebp stops there too.
LosslessCodes ReadLosslessCodes(std::span<const uint8_t> stream, int64_t width, int64_t height);

}  // namespace pixmill::codec
