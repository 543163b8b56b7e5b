// How InTiles cuts an image, and where each tile's result goes.
#pragma once

#include <array>
#include <optional>

#include "pixmill/v1/ops.pb.h"
#include "server/base/limits.h"
#include "server/base/tensor.h"

namespace pixmill {

// One tile along one axis.
struct TileSpan {
  // Of the source.
  int64_t start = 0;
  int64_t size = 0;
  // Of the result: where the tile's own begins, and the part that is taken from it.
  int64_t origin = 0;
  int64_t first = 0;
  int64_t count = 0;
};

struct TileAxis {
  // In the source's and the result's shapes; -1 for the images of a tensor that is only one.
  int axis = -1;
  int64_t source = 1;
  int64_t result = 1;
  // Both are multiples of `multiple`.
  int64_t middle = 1;
  int64_t overlap = 0;
  // The result grows by `pitch` when the source grows by `multiple`.
  int64_t multiple = 1;
  int64_t pitch = 1;

  int64_t tiles() const;
  TileSpan Span(int64_t tile) const;
};

struct TileGrid {
  // Images, rows and columns.
  std::array<TileAxis, 3> axes;

  int64_t tiles() const;
};

// Nothing if one tile would do. `peak_bytes` is what the steps take for the whole source. The
// grid's results and pitches are left to the caller.
std::optional<TileGrid> CutIntoTiles(const v1::InTiles& fields, const Shape& source,
                                     int64_t peak_bytes, const Limits& limits);

}  // namespace pixmill
