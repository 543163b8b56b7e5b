// Image files to pixels, on the host. Every function is thread-safe and blocks.
// A file at fault gives BadImage() with the cause.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "server/base/status.h"
#include "server/base/tensor.h"
#include "server/codec/baseline_jpeg.h"

namespace pixmill::codec {

enum class Format { kJpeg, kPng, kWebp, kTiff, kGif, kBmp, kAvif, kHeic };
// kStored gives the file's own samples, in ImageInfo's stored channels and type.
enum class Color { kGray, kRgb, kBgr, kRgba, kBgra, kStored };
// What the stored samples mean. Luma and chroma count as RGB, and 0 is no ink.
enum class Model { kGray, kPalette, kRgb, kCmyk, kOther };
// What to do about pixels that are missing or damaged.
enum class Damage { kRefuse, kAccept };

const char* FormatName(Format format);
// Of any but kStored.
int ChannelsOf(Color color);

struct ImageInfo {
  Format format = Format::kJpeg;
  // As stored, before orientation. At least 1.
  int64_t width = 0;
  int64_t height = 0;
  // EXIF's 1 to 8; 1 if the file gives none, or none that is valid.
  int orientation = 1;
  Model model = Model::kRgb;
  // As a channel, or as a transparent colour.
  bool has_alpha = false;
  // The bits of a stored sample.
  int depth = 8;
  int stored_channels = 3;
  DataType stored_dtype = DataType::kUint8;
};

// A colour space by the numbers of ITU-T H.273, as AVIF and HEIC name it. 2 means unspecified.
struct Nclx {
  int primaries = 2;
  int transfer = 2;
};

// What a file says beside its pixels. A part that is absent or damaged is empty.
struct Metadata {
  // ICC.
  std::vector<uint8_t> profile;
  std::optional<Nclx> nclx;
  // From its "II" or "MM" on. Of a TIFF file, only the artist and the copyright.
  std::vector<uint8_t> exif;
  std::vector<uint8_t> xmp;
  // Or pages.
  int frames = 1;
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

// Of a file that ReadInfo() accepts. It takes HeaderBytes() too, and the memory of what it gives.
StatusOr<Metadata> ReadMetadata(std::span<const uint8_t> file);

// The [height, width, channels] that Decode() fills. With kStored, `dtype` does not count, here or
// below.
TensorDesc DecodedDesc(const ImageInfo& info, Color color, DataType dtype);

// Of Decode() or DecodeJpegWindow(), judged without decoding. `info` is ReadInfo()'s. It refuses
// samples that cannot be had as `color`.
StatusOr<Cost> DecodeCost(std::span<const uint8_t> file, const ImageInfo& info, Color color,
                          DataType dtype, Damage damage = Damage::kRefuse);

// Fills all of `pixels`, which are dense, with the first frame as UINT8 or UINT16. The caller
// applies the orientation. After an error `pixels` must not be used.
Status Decode(std::span<const uint8_t> file, Color color, DataType dtype, std::span<uint8_t> pixels,
              Damage damage = Damage::kRefuse);

// As Decode() and then a crop, with the same errors, but faster.
Status DecodeJpegWindow(std::span<const uint8_t> file, const Rectangle& window, Color color,
                        DataType dtype, std::span<uint8_t> pixels, Damage damage = Damage::kRefuse);

}  // namespace pixmill::codec
