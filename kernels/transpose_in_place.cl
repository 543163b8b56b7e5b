// Transposes dense square planes where they lie: a work-group swaps two tiles across the diagonal.
//
// Operands: the tensor. Options: UNIT bytes per element; PIXEL elements per pixel; a tile's SIDE.
#include "kernels/lib/params.h"

typedef struct {
  long side;
  // A plane's work-groups form a rectangle: every tile row, by this many steps to the right.
  Divisor tiles;
  Divisor steps;
} TransposeInPlaceParams;

#ifdef __OPENCL_VERSION__
#include "kernels/lib/types.h"

#define TILE_ELEMENTS (SIDE * SIDE * PIXEL)
#define PITCH (SIDE * PIXEL + 1)

// Where element `i` of the tile at (`down`, `across`) lies, or -1 outside the plane.
INLINE long OffsetOf(uint i, uint down, uint across, long side) {
  const long row = (long)down * SIDE + i / (SIDE * PIXEL);
  const long element = (long)across * (SIDE * PIXEL) + i % (SIDE * PIXEL);
  return row < side && element < side * PIXEL ? (row * side * PIXEL + element) * UNIT : -1;
}

KERNEL(transpose_in_place) {
  local uint tiles[2][SIDE * PITCH];
  FIND_ROW(TransposeInPlaceParams);
  const long side = params->side;
  const uint count = (uint)params->tiles.size;
  const uint down = TakeDigit(&group, params->tiles);
  const uint step = TakeDigit(&group, params->steps);
  const uint across = down + step - (down + step >= count ? count : 0);
  global uchar* const plane = OPERAND(0) + group * side * side * (PIXEL * UNIT);
  // Halfway round an even count, both tiles of a pair would choose each other.
  const int owned = 2 * step == count && down > across ? 0 : step == 0 ? 1 : 2;

  UNROLL for (int t = 0; t < 2; ++t) {
    UNROLL for (int turn = 0; turn < TILE_ELEMENTS / GROUP; ++turn) {
      const uint i = ITEM + turn * GROUP;
      const long at = OffsetOf(i, t == 0 ? down : across, t == 0 ? across : down, side);
      tiles[t][i / (SIDE * PIXEL) * PITCH + i % (SIDE * PIXEL)] =
          t < owned && at >= 0 ? LOAD_BITS(global, UNIT, plane + at) : 0;
    }
  }
  barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
  UNROLL for (int t = 0; t < 2; ++t) {
    UNROLL for (int turn = 0; turn < TILE_ELEMENTS / GROUP; ++turn) {
      const uint i = ITEM + turn * GROUP;
      const long at = OffsetOf(i, t == 0 ? across : down, t == 0 ? down : across, side);
      const uint from = i / PIXEL % SIDE * PITCH + i / (SIDE * PIXEL) * PIXEL + i % PIXEL;
      if (t < owned && at >= 0) StoreBits(UNIT, tiles[t][from], plane + at);
    }
  }
}

#endif
