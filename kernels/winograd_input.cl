// Transforms a band of the input's tiles.
//
// Operands: transformed tiles, input. Options: those of lib/winograd_tiles.h; ROUND, to 10-bit
// mantissas.
#include "kernels/lib/winograd_tiles.h"

KERNEL(winograd_input) {
  FIND_ROW(WinogradParams);
  const TileWork work = WorkOfItem(params, group * GROUP + ITEM);
  if (!work.exists) return;
  global Lanes* const to = (global Lanes*)OPERAND(0) + work.index;
  Lanes points[SPAN * SPAN];
  ReadTile(params, work.place, OPERAND(1), points);
  UNROLL for (int point = 0; point < SPAN * SPAN; ++point) {
    const Lanes value = points[point];
    to[point * work.point_stride] =
        ROUND ? ROUND_TO_TF32(value, WITH_LANES(as_uint), WITH_LANES(as_float)) : value;
  }
}
