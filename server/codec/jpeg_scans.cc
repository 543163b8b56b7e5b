// Finds what libjpeg will spend on a file, from its markers alone.
#include <algorithm>
#include <cstring>

#include "server/base/checked.h"
#include "server/codec/formats.h"

namespace pixmill::codec {
namespace {

constexpr int kStartOfScan = 0xda;
constexpr int kEndOfImage = 0xd9;

bool StartsFrame(int code) { return code >> 4 == 0xc && (code == 0xc0 || code % 4 != 0); }

int ByteAt(Bytes file, size_t at) { return at < file.size() ? file[at] : 0; }

struct Frame {
  int code = 0;
  int components = 0;
  // In whole MCUs.
  int64_t width = 0;
  int64_t height = 0;
  int64_t mcu_height = 0;
  int64_t samples = 0;
};

// `at` is the marker's code.
Frame ReadFrame(Bytes file, size_t at) {
  const auto byte = [&](size_t offset) { return ByteAt(file, at + offset); };
  Frame frame{.code = byte(0), .components = byte(8)};
  int64_t across = 1;
  int64_t down = 1;
  int64_t blocks = 0;
  for (int c = 0; c < frame.components; ++c) {
    const int64_t sampling = byte(10 + 3 * c);
    across = std::max(across, sampling / 16);
    down = std::max(down, sampling % 16);
    blocks += sampling / 16 * (sampling % 16);
  }
  frame.mcu_height = 8 * down;
  frame.height = RoundUp(byte(4) << 8 | byte(5), frame.mcu_height);
  frame.width = RoundUp(byte(6) << 8 | byte(7), 8 * across);
  frame.samples = frame.width / across * (frame.height / down) * blocks;
  return frame;
}

}  // namespace

StatusOr<Cost> LibjpegCost(Bytes file) {
  const auto byte = [&](size_t at) { return ByteAt(file, at); };
  Frame frame;
  bool one_scan = false;
  int scans = 0;
  int64_t passes = 0;
  for (size_t at = 0; at + 1 < file.size();) {
    if (file[at] != 0xff) {
      const void* next = std::memchr(&file[at], 0xff, file.size() - at);
      at = next != nullptr ? static_cast<const uint8_t*>(next) - file.data() : file.size();
      continue;
    }
    const int code = file[++at];
    if (code == kEndOfImage) break;
    if (JpegMarkerHasNoLength(code)) continue;
    if (StartsFrame(code) && frame.code == 0) {
      frame = ReadFrame(file, at);
    } else if (code == kStartOfScan) {
      if (++scans > kMaxJpegScans) return TooManyScans();
      passes += byte(at + 3);
      const bool progressive = frame.code % 4 == 2;
      one_scan = scans == 1 && !progressive && passes >= frame.components;
      if (one_scan) break;
    }
    at += 1 + std::max(byte(at + 1) << 8 | byte(at + 2), 2);
  }
  // An arithmetic decoder needs no bytes to keep it busy.
  const int64_t per_pixel = 2 + passes * (frame.code > 0xc8 ? 20 : 1);
  constexpr int64_t kNanosecondsPerRow = 100;
  constexpr int64_t kTableBytes = 96 << 10;
  const int64_t row_bytes = 2 * frame.mcu_height * frame.width * frame.components;
  // Between scans it keeps every coefficient, and a pointer to each row of blocks.
  // JpegProgressiveDecoder adds a bit for each coefficient.
  const int64_t kept_bytes =
      one_scan ? 0 : 2 * frame.samples + frame.samples / 8 + frame.height * frame.components;
  return Cost{(frame.width * per_pixel + kNanosecondsPerRow) * frame.height + 8 * std::ssize(file),
              kTableBytes + row_bytes + kept_bytes};
}

}  // namespace pixmill::codec
