// What each format's file gives to codec.cc. Any of these may throw std::bad_alloc.
#pragma once

#include <csetjmp>
#include <cstdint>
#include <new>
#include <span>
#include <string_view>
#include <vector>

#include "server/base/checked.h"
#include "server/codec/canvas.h"
#include "server/codec/codec.h"

namespace pixmill::codec {

using Bytes = std::span<const uint8_t>;

inline constexpr char kSupportedFormats[] = "the supported formats are JPEG, PNG, WebP and TIFF";

// Encoders write about ten. Each costs a pass over the image, however few bytes it has.
inline constexpr int kMaxJpegScans = 256;

// By the first bytes. The error names a format that is known but not supported.
StatusOr<Format> DetectFormat(Bytes file);

// From an EXIF block, with or without its "Exif" prefix: 1 to 8, and 1 if it gives none.
int ExifOrientation(Bytes exif);

StatusOr<ImageInfo> ReadJpegInfo(Bytes file);
StatusOr<ImageInfo> ReadJpegHeader(Bytes file, std::optional<BaselineJpeg>& baseline);
StatusOr<ImageInfo> ReadPngInfo(Bytes file);
StatusOr<ImageInfo> ReadWebpInfo(Bytes file);
StatusOr<ImageInfo> ReadTiffInfo(Bytes file);

// The other formats' headers take a fixed amount.
int64_t WebpHeaderBytes(Bytes file);
int64_t TiffHeaderBytes(Bytes file);

// The canvas has no pixels.
StatusOr<Cost> DecodeJpegCost(Bytes file, const Canvas& canvas);
StatusOr<Cost> DecodePngCost(Bytes file, const Canvas& canvas);
StatusOr<Cost> DecodeWebpCost(Bytes file, const Canvas& canvas);
StatusOr<Cost> DecodeTiffCost(Bytes file, const Canvas& canvas);

// Of the libraries alone, for streams that a TIFF file may hold too. A JPEG's own header gives its
// size. `frame` is a WebP file, or the chunks of one frame.
StatusOr<Cost> LibjpegCost(Bytes file);
Cost LibwebpCost(Bytes frame, int64_t width, int64_t height);
// For any frame of this length.
Cost WorstLibwebpCost(int64_t frame_bytes, int64_t width, int64_t height);

// Each checks its own reading of the header against the canvas, rather than trust an earlier one.
Status DecodeJpeg(Bytes file, const Canvas& canvas);
// The canvas must lie within the image, at (left, top).
Status DecodeJpegPart(Bytes file, const ImageInfo& info, int64_t left, int64_t top,
                      const Canvas& canvas);
Status DecodePng(Bytes file, const Canvas& canvas);
Status DecodeWebp(Bytes file, const Canvas& canvas);
Status DecodeTiff(Bytes file, const Canvas& canvas);

// A buffer that doubles has its old and its new memory for a moment.
inline constexpr int64_t kGrowth = 3;

inline Cost operator+(const Cost& a, const Cost& b) {
  return {SaturatingAdd(a.nanoseconds, b.nanoseconds), SaturatingAdd(a.bytes, b.bytes)};
}

inline Status CheckSize(const Canvas& canvas, int64_t width, int64_t height) {
  if (width == canvas.width && height == canvas.height) return OkStatus();
  return BadImage("the file's headers disagree about its size");
}

inline Status TooManyScans() {
  return BadImage("the JPEG file has more than ", kMaxJpegScans, " scans");
}

inline Status OutOfMemory() {
  return absl::ResourceExhaustedError("the host has no memory left for this image");
}

inline bool HasTextAt(Bytes bytes, size_t offset, std::string_view text) {
  return offset <= bytes.size() &&
         std::string_view(reinterpret_cast<const char*>(bytes.data()), bytes.size())
             .substr(offset)
             .starts_with(text);
}

// For callbacks, whose C callers an exception must not cross. False when memory runs out.
inline bool TryAppend(std::vector<uint8_t>& file, Bytes more) noexcept {
  try {
    file.insert(file.end(), more.begin(), more.end());
    return true;
  } catch (const std::bad_alloc&) {
    return false;
  }
}

// Runs calls into a library that fails by longjmp to `landing`; false if it did. The jump skips
// destructors, so `calls` may hold no object that has one.
template <typename Calls>
[[gnu::noinline]] bool CatchJump(std::jmp_buf& landing, const Calls& calls) {
  if (setjmp(landing) != 0) return false;
  calls();
  return true;
}

}  // namespace pixmill::codec
