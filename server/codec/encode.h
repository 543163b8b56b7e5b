// Pixels to image files, on the host. Every function is thread-safe and blocks.
#pragma once

#include <string>

#include "server/codec/codec.h"

namespace pixmill::codec {

// Of chroma.
enum class Subsampling { k420, k422, k444 };

// A format ignores the options that it does not have.
struct Encoding {
  Format format = Format::kPng;
  // 1 to 100.
  int quality = 90;
  // 1 to 9.
  int effort = 6;
  Subsampling subsampling = Subsampling::k420;
  bool progressive = false;
  bool optimize = false;
  bool lossless = false;
  // An ICC profile, which is left out unless it describes the file's channels.
  std::vector<uint8_t> profile;
  // From ExifOfCredits().
  std::vector<uint8_t> exif;
};

// EXIF with only the artist and the copyright of this, or of a TIFF file, up to 16 KiB of each.
// Empty if it has neither.
std::vector<uint8_t> ExifOfCredits(std::span<const uint8_t> exif);

// Whether Encode can take an [H,W,C] image like this; BadRequest() if not.
Status CheckEncodable(const Encoding& encoding, const TensorDesc& image);

// For an image that CheckEncodable() has passed.
Cost EncodeCost(const Encoding& encoding, const TensorDesc& image);

StatusOr<std::vector<uint8_t>> Encode(const Encoding& encoding, const TensorDesc& image,
                                      std::span<const uint8_t> pixels);

// For a JPEG encoder other than libjpeg: all that Encode() puts before the scan's first code,
// unless the file is progressive or optimised.
StatusOr<std::vector<uint8_t>> JpegHeaderFor(const Encoding& encoding, const TensorDesc& image);
// The most that a block of black and white noise takes in the scan, on average.
int64_t MostJpegBytesPerBlock(int quality);

}  // namespace pixmill::codec
