// Finds how many passes over its image a JPEG file asks for, from its markers alone.
#include <algorithm>
#include <cstring>

#include "server/base/checked.h"
#include "server/codec/formats.h"

namespace pixmill::codec {
namespace {

constexpr int kStartOfScan = 0xda;
constexpr int kEndOfImage = 0xd9;

bool StartsFrame(int code) { return code >> 4 == 0xc && (code == 0xc0 || code % 4 != 0); }
// Stuffing, TEM, a restart, the start of the image, or fill.
bool HasNoLength(int code) { return code <= 1 || (code >= 0xd0 && code <= 0xd8) || code == 0xff; }

}  // namespace

StatusOr<int64_t> JpegNanoseconds(Bytes file, int64_t pixels) {
  const auto byte = [&](size_t at) { return at < file.size() ? file[at] : 0; };
  int frame = 0;
  int components = 0;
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
    if (HasNoLength(code)) continue;
    if (StartsFrame(code) && frame == 0) {
      frame = code;
      components = byte(at + 8);
    } else if (code == kStartOfScan) {
      if (++scans > kMaxJpegScans) return TooManyScans();
      passes += byte(at + 3);
      const bool progressive = frame % 4 == 2;
      if (scans == 1 && !progressive && passes >= components) break;
    }
    at += 1 + std::max(byte(at + 1) << 8 | byte(at + 2), 2);
  }
  // An arithmetic decoder needs no bytes to keep it busy.
  const int64_t per_pixel = 2 + passes * (frame > 0xc8 ? 20 : 1);
  return SaturatingAdd(SaturatingMultiply(pixels, per_pixel), 8 * std::ssize(file));
}

}  // namespace pixmill::codec
