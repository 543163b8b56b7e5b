// Image files to pixels, on the host. Every function is thread-safe and blocks.
// A file at fault gives BadImage() with the cause.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "server/base/status.h"
#include "server/base/tensor.h"
#include "server/codec/baseline_jpeg.h"

namespace pixmill::codec {

enum class Format { kJpeg, kPng, kWebp, kTiff };
enum class Color { kGray, kRgb, kBgr, kRgba, kBgra };

int ChannelsOf(Color color);

struct ImageInfo {
  Format format = Format::kJpeg;
  // As stored, before orientation. At least 1.
  int64_t width = 0;
  int64_t height = 0;
  // EXIF's 1 to 8; 1 if the file gives none, or none that is valid.
  int orientation = 1;
};

// The most that a codec is likely to spend on one image, whatever its pixels.
struct Cost {
  // Of one core, roughly.
  int64_t nanoseconds = 0;
  // At the peak, beside the pixels and a file that is read. A file that is written counts.
  int64_t bytes = 0;
};

// The most that ReadInfo() and DecodeCost() take from the heap, beyond a few megabytes that do not
// grow with the file. Finding it takes none.
int64_t HeaderBytes(std::span<const uint8_t> file);

// Reads the header alone, and allocates nothing in proportion to the size it states.
// `baseline`, if given, gets what ReadBaselineJpeg() would give, without a second reading.
StatusOr<ImageInfo> ReadInfo(std::span<const uint8_t> file,
                             std::optional<BaselineJpeg>* baseline = nullptr);

// Of Decode() or DecodeJpegWindow(), judged without decoding. `info` is ReadInfo()'s.
StatusOr<Cost> DecodeCost(std::span<const uint8_t> file, const ImageInfo& info, Color color,
                          DataType dtype);

// Fills all of `pixels`, a dense [height, width, channels] of UINT8 or UINT16, with the first frame
// as stored: the caller applies the orientation. After an error `pixels` must not be used.
Status Decode(std::span<const uint8_t> file, Color color, DataType dtype,
              std::span<uint8_t> pixels);

// As Decode() and then a crop, with the same errors, but faster.
Status DecodeJpegWindow(std::span<const uint8_t> file, const Rectangle& window, Color color,
                        DataType dtype, std::span<uint8_t> pixels);

}  // namespace pixmill::codec
