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
  // Encoding::profile, if it suits.
  Bytes profile;

  int64_t row_bytes() const { return width * channels * SizeOf(dtype); }
};

// Without pixels, this one gives the header alone.
StatusOr<std::vector<uint8_t>> EncodeJpeg(const Picture& picture, const Encoding& encoding);
StatusOr<std::vector<uint8_t>> EncodePng(const Picture& picture, const Encoding& encoding);
StatusOr<std::vector<uint8_t>> EncodeWebp(const Picture& picture, const Encoding& encoding);
StatusOr<std::vector<uint8_t>> EncodeAvif(const Picture& picture, const Encoding& encoding);
// Whether its library can be loaded.
Status CheckAvifWriter();

// The picture has no pixels. These leave out the profile and EXIF.
Cost EncodeJpegCost(const Picture& picture, const Encoding& encoding);
Cost EncodePngCost(const Picture& picture, const Encoding& encoding);
Cost EncodeWebpCost(const Picture& picture, const Encoding& encoding);
Cost EncodeAvifCost(const Picture& picture, const Encoding& encoding);

}  // namespace pixmill::codec
