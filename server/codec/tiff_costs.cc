#include "server/codec/tiff_costs.h"

#include <tiffio.h>

#include <algorithm>

namespace pixmill::codec {

TiffTags::TiffTags(Bytes file) {
  constexpr uint64_t kBigTiff = 43;
  const bool big_endian = HasTextAt(file, 0, "MM");
  // 0 past the end.
  const auto number = [&](uint64_t offset, size_t size) {
    uint64_t value = 0;
    if (offset > file.size() || size > file.size() - offset) return value;
    for (size_t i = 0; i < size; ++i) {
      value = value << 8 | file[offset + (big_endian ? i : size - 1 - i)];
    }
    return value;
  };
  const size_t word = number(2, 2) == kBigTiff ? 8 : 4;
  const size_t count_bytes = word == 8 ? 8 : 2;
  const uint64_t directory = number(word, word);
  const uint64_t entries = std::min<uint64_t>(number(directory, count_bytes), UINT16_MAX);
  for (uint64_t i = 0; i < entries; ++i) {
    const uint64_t entry = directory + count_bytes + i * (4 + 2 * word);
    const uint64_t type = number(entry + 2, 2);
    const uint64_t count = number(entry + 4, word);
    // libtiff reads no values of an unknown type, and none that the file cannot hold.
    if (type > TIFF_IFD8 || count > file.size()) continue;
    const uint64_t size = count * TIFFDataWidth(static_cast<TIFFDataType>(type));
    if (size <= file.size()) bytes += static_cast<int64_t>(size);
    const uint64_t tag = number(entry, 2);
    if (tag == TIFFTAG_STRIPOFFSETS || tag == TIFFTAG_TILEOFFSETS) {
      blocks = std::max(blocks, static_cast<int64_t>(count));
    }
  }
}

StatusOr<Cost> UnpackingCost(const TiffBlock& block, Bytes packed, bool look_inside) {
  constexpr int64_t kTableBytes = 192 << 10;
  const int64_t pixels = block.width * block.height;
  const Cost plain{4 * block.bytes + 10 * std::ssize(packed), kTableBytes};
  switch (block.compression) {
    case COMPRESSION_JPEG:
      if (look_inside) return LibjpegCost(packed);
      // libtiff refuses a stream whose coefficients take over 100 MiB.
      return plain +
             Cost{SaturatingMultiply(pixels, kMaxJpegScans), (100 << 20) + 256 * block.width};
    case COMPRESSION_OJPEG:
      return plain + Cost{.bytes = 256 * block.width};
    case COMPRESSION_WEBP:
      // libtiff decodes to a buffer of its own, from a copy of the stream.
      return Cost{.bytes = block.bytes + std::ssize(packed)} +
             (look_inside ? LibwebpCost(packed, block.width, block.height)
                          : WorstLibwebpCost(std::ssize(packed), block.width, block.height));
    case COMPRESSION_LZMA:
    case COMPRESSION_ZSTD:
      // A stream may ask for a longer window than this, but no more of it is ever touched.
      return plain + Cost{40 * std::ssize(packed), block.bytes + (9 << 20)};
    case COMPRESSION_CCITTRLE:
    case COMPRESSION_CCITTRLEW:
    case COMPRESSION_CCITTFAX3:
    case COMPRESSION_CCITTFAX4:
      // The runs of two rows. One bit can repeat a run of the row before.
      return plain + Cost{60 * std::ssize(packed), 17 * block.width};
    default:
      return plain;
  }
}

}  // namespace pixmill::codec
