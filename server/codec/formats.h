// What each format's file gives to codec.cc. Any of these may throw std::bad_alloc.
#pragma once

#include <csetjmp>
#include <cstdint>
#include <new>
#include <span>
#include <string_view>
#include <vector>

#include "server/base/checked.h"
#include "server/codec/bytes.h"
#include "server/codec/canvas.h"
#include "server/codec/codec.h"

namespace pixmill::codec {

inline constexpr char kSupportedFormats[] =
    "the supported formats are JPEG, PNG, WebP, TIFF, GIF, BMP, AVIF and HEIC";

// Encoders write about ten. Each costs a pass over the image, however few bytes it has.
inline constexpr int kMaxJpegScans = 256;
// Counting stops here.
inline constexpr uint64_t kMostFrames = 1 << 16;

// By the first bytes. The error names a format that is known but not supported.
StatusOr<Format> DetectFormat(Bytes file);

// Without the "Exif" prefix that the next two also take. Empty if it is not EXIF.
Bytes BareExif(Bytes exif);
bool HasOrientation(Bytes exif);
// EXIF's, or else XMP's: 1 to 8, and 1 if neither gives one.
int OrientationIn(Bytes exif, Bytes xmp);
int JpegOrientation(Bytes file);
int PngOrientation(Bytes file);

// Refuses a camera's raw file, and any other whose first image is a preview.
Status CheckTiffStartsWithItsPicture(Bytes file);

StatusOr<ImageInfo> ReadJpegInfo(Bytes file);
StatusOr<ImageInfo> ReadJpegHeader(Bytes file, std::optional<BaselineJpeg>& baseline);
StatusOr<ImageInfo> ReadPngInfo(Bytes file);
StatusOr<ImageInfo> ReadWebpInfo(Bytes file);
StatusOr<ImageInfo> ReadTiffInfo(Bytes file);
StatusOr<ImageInfo> ReadGifInfo(Bytes file);
StatusOr<ImageInfo> ReadBmpInfo(Bytes file);
StatusOr<ImageInfo> ReadAvifInfo(Bytes file);
StatusOr<ImageInfo> ReadHeicInfo(Bytes file);

StatusOr<Metadata> ReadJpegMetadata(Bytes file);
StatusOr<Metadata> ReadPngMetadata(Bytes file);
StatusOr<Metadata> ReadWebpMetadata(Bytes file);
StatusOr<Metadata> ReadTiffMetadata(Bytes file);
StatusOr<Metadata> ReadGifMetadata(Bytes file);
StatusOr<Metadata> ReadBmpMetadata(Bytes file);
StatusOr<Metadata> ReadAvifMetadata(Bytes file);
StatusOr<Metadata> ReadHeicMetadata(Bytes file);

// The other formats' headers take a fixed amount.
int64_t WebpHeaderBytes(Bytes file);
int64_t TiffHeaderBytes(Bytes file);
// Of AVIF or HEIC.
int64_t HeifHeaderBytes(Bytes file);

// The canvas has no pixels.
StatusOr<Cost> DecodeJpegCost(Bytes file, const Canvas& canvas);
StatusOr<Cost> DecodePngCost(Bytes file, const Canvas& canvas);
StatusOr<Cost> DecodeWebpCost(Bytes file, const Canvas& canvas);
StatusOr<Cost> DecodeTiffCost(Bytes file, const Canvas& canvas);
StatusOr<Cost> DecodeGifCost(Bytes file, const Canvas& canvas);
StatusOr<Cost> DecodeBmpCost(Bytes file, const Canvas& canvas);
StatusOr<Cost> DecodeAvifCost(Bytes file, const Canvas& canvas);
StatusOr<Cost> DecodeHeicCost(Bytes file, const Canvas& canvas);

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
Status DecodeGif(Bytes file, const Canvas& canvas);
Status DecodeBmp(Bytes file, const Canvas& canvas);
Status DecodeAvif(Bytes file, const Canvas& canvas);
Status DecodeHeic(Bytes file, const Canvas& canvas);

// For a lenient canvas, after DecodeJpeg() or DecodeJpegPart() has refused the file: what libjpeg
// makes of it when its warnings are ignored.
Status SalvageJpeg(Bytes file, int64_t left, int64_t top, const Canvas& canvas);
// libjpeg gives up all the scans before such a segment.
Bytes WithoutCutJpegSegment(Bytes file);

// Stuffing, TEM, a restart, the start of the image, or fill.
inline bool JpegMarkerHasNoLength(int code) {
  return code <= 1 || (code >= 0xd0 && code <= 0xd8) || code == 0xff;
}

inline int FrameCount(uint64_t stated) {
  return static_cast<int>(std::clamp<uint64_t>(stated, 1, kMostFrames));
}

// Nothing if both are unspecified.
inline std::optional<Nclx> NclxOf(int primaries, int transfer) {
  if (primaries == Nclx().primaries && transfer == Nclx().transfer) return std::nullopt;
  return Nclx{primaries, transfer};
}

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
