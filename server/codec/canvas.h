// Where a decoder puts its pixels, and the conversions that the libraries do not do themselves.
#pragma once

#include <array>
#include <cstdint>

#include "server/codec/codec.h"

namespace pixmill::codec {

// RGBA for each index.
using Palette = std::array<std::array<uint8_t, 4>, 256>;

// A dense [height, width, channels] image in the caller's memory, at any alignment.
struct Canvas {
  uint8_t* pixels = nullptr;
  int64_t width = 0;
  int64_t height = 0;
  Color color = Color::kRgb;
  DataType dtype = DataType::kUint8;
  int stored_channels = 0;
  // Whether pixels may be missing or damaged.
  bool lenient = false;

  bool stored() const { return color == Color::kStored; }
  int channels() const { return stored() ? stored_channels : ChannelsOf(color); }
  bool has_alpha() const { return color == Color::kRgba || color == Color::kBgra; }
  bool blue_first() const { return color == Color::kBgr || color == Color::kBgra; }
  int64_t pixel_bytes() const { return int64_t{channels()} * SizeOf(dtype); }
  int64_t row_bytes() const { return width * pixel_bytes(); }
  uint8_t* At(int64_t x, int64_t y) const { return pixels + (y * width + x) * pixel_bytes(); }

  // Converts `count` pixels and stores them from (x, y) on, running on into the rows below.
  // By `channels`, the source is grey (1), grey and alpha (2), RGB (3) or RGBA (4). A stored
  // canvas must have the source's type, and takes those of its channels that it has.
  void Put(int64_t x, int64_t y, const uint8_t* source, int channels, int64_t count) const;
  void Put(int64_t x, int64_t y, const uint16_t* source, int channels, int64_t count) const;
  // A stored canvas takes the indices themselves.
  void Put(int64_t x, int64_t y, const uint8_t* indices, const Palette& palette,
           int64_t count) const;

  void Fill(uint8_t index, const Palette& palette) const;
  // A stored canvas gets zeros.
  void FillBlack(bool clear) const;

  // Whether decoding is to go on after this error.
  bool Excuses(const Status& status) const {
    return lenient && ReasonOf(status) == Reason::kBadImage;
  }
};

// The light that an ink and black let through. All three run from 0 to `full`, at most 65535.
inline uint32_t LightThrough(uint32_t ink, uint32_t black, uint32_t full) {
  return ((full - ink) * (full - black) + full / 2) / full;
}

}  // namespace pixmill::codec
