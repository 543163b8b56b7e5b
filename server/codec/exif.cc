// Finds the orientation in an EXIF block, which is laid out as a TIFF file.
#include <string_view>

#include "server/codec/formats.h"

namespace pixmill::codec {

int ExifOrientation(Bytes exif) {
  constexpr size_t kPrefixBytes = 6;
  constexpr size_t kEntryBytes = 12;
  constexpr size_t kOrientationTag = 0x0112;
  constexpr size_t kShort = 3;
  constexpr size_t kLong = 4;

  if (exif.size() >= kPrefixBytes && HasTextAt(exif, 0, "Exif")) exif = exif.subspan(kPrefixBytes);
  const bool big_endian = HasTextAt(exif, 0, "MM");
  if (!big_endian && !HasTextAt(exif, 0, "II")) return 1;
  // 0 past the end, which is no tag, type or orientation that matters here.
  const auto number = [&](size_t offset, size_t size) {
    size_t value = 0;
    if (offset + size > exif.size()) return value;
    for (size_t i = 0; i < size; ++i) {
      value = value << 8 | exif[offset + (big_endian ? i : size - 1 - i)];
    }
    return value;
  };

  const size_t directory = number(4, 4);
  const size_t entries = number(directory, 2);
  for (size_t i = 0; i < entries; ++i) {
    const size_t entry = directory + 2 + i * kEntryBytes;
    if (number(entry, 2) != kOrientationTag) continue;
    const size_t type = number(entry + 2, 2);
    if ((type != kShort && type != kLong) || number(entry + 4, 4) != 1) return 1;
    const size_t value = number(entry + 8, type == kShort ? 2 : 4);
    return value >= 1 && value <= 8 ? static_cast<int>(value) : 1;
  }
  return 1;
}

}  // namespace pixmill::codec
