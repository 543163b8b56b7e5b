// Finds what libwebp will spend on a frame, without decoding its pixels.
#include <algorithm>

#include "server/codec/formats.h"
#include "server/codec/webp_lossless.h"

namespace pixmill::codec {
namespace {

constexpr size_t kFileHeaderBytes = 12;
constexpr size_t kChunkHeaderBytes = 8;

// Calls `visit` with each chunk's header and all that follows it, until that gives false.
template <typename Visit>
void ForEachChunk(Bytes rest, const Visit& visit) {
  // Only at the start is this the file's header. Later it is a chunk that libwebp skips whole.
  if (HasTextAt(rest, 0, "RIFF")) rest = rest.subspan(std::min(kFileHeaderBytes, rest.size()));
  while (rest.size() >= kChunkHeaderBytes && visit(rest)) {
    size_t length = 0;
    for (int i = 7; i >= 4; --i) length = length << 8 | rest[i];
    // It holds other chunks, after a few fields of its own.
    if (HasTextAt(rest, 0, "ANMF")) length = 16;
    rest = rest.subspan(std::min(kChunkHeaderBytes + length + length % 2, rest.size()));
  }
}

Cost LossyCost(int64_t frame_bytes, int64_t width, int64_t height) {
  const int64_t pixels = RoundUp(width, 16) * RoundUp(height, 16);
  return {10 * pixels + 30 * frame_bytes, (64 << 10) + 136 * width};
}

// libwebp allocates two, and uses one.
Cost AlphaPlanesCost(int64_t width, int64_t height) { return {.bytes = 2 * width * height}; }

Cost LosslessCost(const LosslessCodes& codes, int64_t width, int64_t height) {
  const int64_t group_bytes = (13 << 10) + 4 * codes.cached_colors;
  // The whole image and 17 more rows, and three images of a sixteenth its size that steer it.
  const int64_t pixel_bytes =
      4 * width * (height + 17) + 12 * CeilDiv(width, 4) * CeilDiv(height, 4);
  return {4 * width * height + 5000 * codes.groups,
          (64 << 10) + pixel_bytes + codes.groups * group_bytes};
}

}  // namespace

int64_t WebpHeaderBytes(Bytes file) {
  constexpr int64_t kRecordBytes = 128;  // The demuxer has one for each chunk of each frame.
  int64_t count = 0;
  ForEachChunk(file, [&](Bytes /*chunk*/) {
    ++count;
    return true;
  });
  return kRecordBytes * count;
}

Cost LibwebpCost(Bytes frame, int64_t width, int64_t height) {
  const Cost lossy = LossyCost(std::ssize(frame), width, height);
  Bytes alpha;
  Bytes image = frame;  // libwebp also takes a stream without its chunk.
  ForEachChunk(frame, [&](Bytes chunk) {
    if (HasTextAt(chunk, 0, "ALPH")) alpha = chunk.subspan(kChunkHeaderBytes);
    const bool last = HasTextAt(chunk, 0, "VP8 ") || HasTextAt(chunk, 0, "VP8L");
    if (last) image = chunk.subspan(kChunkHeaderBytes);
    return !last;
  });
  constexpr size_t kLosslessHeaderBytes = 5;
  if (HasTextAt(image, 0, "/") && image.size() > kLosslessHeaderBytes) {
    return lossy +
           LosslessCost(ReadLosslessCodes(image.subspan(kLosslessHeaderBytes), width, height),
                        width, height);
  }
  if (alpha.empty()) return lossy;
  const Cost plane = lossy + AlphaPlanesCost(width, height);
  const bool compressed = alpha[0] % 4 != 0;
  if (!compressed) return plane;
  return plane + LosslessCost(ReadLosslessCodes(alpha.subspan(1), width, height), width, height);
}

Cost WorstLibwebpCost(int64_t frame_bytes, int64_t width, int64_t height) {
  return LossyCost(frame_bytes, width, height) + AlphaPlanesCost(width, height) +
         LosslessCost({.groups = 1 << 16, .cached_colors = 1 << 11}, width, height);
}

}  // namespace pixmill::codec
