#include "server/codec/tiff_costs.h"

#include <tiffio.h>

#include <algorithm>

#include "server/codec/tiff_directory.h"

namespace pixmill::codec {

TiffTags::TiffTags(Bytes file) {
  const TiffDirectory first(file);
  for (int i = 0; i < first.size(); ++i) {
    const TiffDirectory::Entry entry = first[i];
    // libtiff reads no values of an unknown type, and none that the file cannot hold.
    if (entry.bytes <= file.size()) bytes += static_cast<int64_t>(entry.bytes);
    if (entry.bytes > 0 &&
        (entry.tag == TIFFTAG_STRIPOFFSETS || entry.tag == TIFFTAG_TILEOFFSETS)) {
      blocks = std::max(blocks, static_cast<int64_t>(entry.count));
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
