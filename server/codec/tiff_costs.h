// What libtiff spends on the parts of a file.
#pragma once

#include "server/codec/formats.h"

namespace pixmill::codec {

// Of the first directory.
struct TiffTags {
  explicit TiffTags(Bytes file);

  // The size of all values. They may overlap.
  int64_t bytes = 0;
  // The strips or tiles whose places it lists.
  int64_t blocks = 0;
};

// A strip or a tile, unpacked.
struct TiffBlock {
  int compression = 0;
  int64_t width = 0;
  int64_t height = 0;
  int64_t bytes = 0;
};

// Beside the block's own memory. Without `look_inside`, a JPEG or WebP stream counts as the worst.
StatusOr<Cost> UnpackingCost(const TiffBlock& block, Bytes packed, bool look_inside);

}  // namespace pixmill::codec
