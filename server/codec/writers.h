// What each format's writer gives to encode.cc. Any of these may throw std::bad_alloc.
#pragma once

#include "server/codec/encode.h"
#include "server/codec/formats.h"

namespace pixmill::codec {

// An image that CheckEncodable has passed.
struct Picture {
  const uint8_t* pixels = nullptr;
  int64_t width = 0;
  int64_t height = 0;
  int channels = 0;
  DataType dtype = DataType::kUint8;

  int64_t row_bytes() const { return width * channels * SizeOf(dtype); }
};

StatusOr<std::vector<uint8_t>> EncodeJpeg(const Picture& picture, int quality);
StatusOr<std::vector<uint8_t>> EncodePng(const Picture& picture);
StatusOr<std::vector<uint8_t>> EncodeWebp(const Picture& picture, int quality);

// The picture has no pixels.
Cost EncodeJpegCost(const Picture& picture, int quality);
Cost EncodePngCost(const Picture& picture);
Cost EncodeWebpCost(const Picture& picture, int quality);

}  // namespace pixmill::codec
