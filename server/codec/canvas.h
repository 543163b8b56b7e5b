// Where a decoder puts its pixels, and the conversions that the libraries do not do themselves.
#pragma once

#include <cstdint>

#include "server/codec/codec.h"

namespace pixmill::codec {

// A dense [height, width, channels] image in the caller's memory, at any alignment.
struct Canvas {
  uint8_t* pixels = nullptr;
  int64_t width = 0;
  int64_t height = 0;
  Color color = Color::kRgb;
  DataType dtype = DataType::kUint8;

  bool has_alpha() const { return color == Color::kRgba || color == Color::kBgra; }
  bool blue_first() const { return color == Color::kBgr || color == Color::kBgra; }
  int64_t pixel_bytes() const { return int64_t{ChannelsOf(color)} * SizeOf(dtype); }
  int64_t row_bytes() const { return width * pixel_bytes(); }
  uint8_t* At(int64_t x, int64_t y) const { return pixels + (y * width + x) * pixel_bytes(); }

  // Converts `count` pixels and stores them from (x, y) on, running on into the rows below.
  // By `channels`, the source is grey (1), grey and alpha (2), RGB (3) or RGBA (4).
  void Put(int64_t x, int64_t y, const uint8_t* source, int channels, int64_t count) const;
  void Put(int64_t x, int64_t y, const uint16_t* source, int channels, int64_t count) const;
};

// The light that an ink and black let through. All three run from 0 to `full`, at most 65535.
inline uint32_t LightThrough(uint32_t ink, uint32_t black, uint32_t full) {
  return ((full - ink) * (full - black) + full / 2) / full;
}

}  // namespace pixmill::codec
