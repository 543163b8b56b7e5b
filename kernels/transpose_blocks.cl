// Swaps two long axes on a CPU, where a work-item is a turn of a loop and local memory only another
// copy. Each work-item moves one block, reading and writing whole cache lines.
//
// Operands: output, source. Options: those of lib/swap.h; a block's SIDE.
#include "kernels/lib/swap.h"

#if SIZE_OF(SRC) == 1
typedef uchar Unit;
#elif SIZE_OF(SRC) == 2
typedef ushort Unit;
#else
typedef uint Unit;
#endif

INLINE void MoveBlock(global const uchar* from, long row_stride, global uchar* to,
                      long column_stride, int rows, int columns) {
  Unit block[SIDE][SIDE * PIXEL];
  for (int row = 0; row < rows; ++row) {
    global const Unit* const units = (global const Unit*)(from + row * row_stride);
    for (int i = 0; i < columns * PIXEL; ++i) block[row][i] = units[i];
  }
  NO_UNROLL for (int column = 0; column < columns; ++column) {
    global Unit* const units = (global Unit*)(to + column * column_stride);
    UNROLL for (int row = 0; row < SIDE; ++row) {
      if (row >= rows) break;
      UNROLL for (int i = 0; i < PIXEL; ++i) units[row * PIXEL + i] =
          block[row][column * PIXEL + i];
    }
  }
}

KERNEL(transpose_blocks) {
  FIND_ROW(TransposeParams);
  const SwapTile tile = FindSwapTile(params, group, PIXEL_BYTES);
  const int row = ITEM % (ROWS / SIDE) * SIDE;
  const int column = ITEM / (ROWS / SIDE) * SIDE;
  const long row_stride = params->row_stride;
  const long column_stride = params->output_column_stride;
  global const uchar* const from =
      OPERAND(1) + tile.source_offset + row * row_stride + column * PIXEL_BYTES;
  global uchar* const to =
      OPERAND(0) + tile.output_offset + column * column_stride + row * PIXEL_BYTES;
  if (row + SIDE <= tile.rows && column + SIDE <= tile.columns) {
    MoveBlock(from, row_stride, to, column_stride, SIDE, SIDE);
  } else {
    MoveBlock(from, row_stride, to, column_stride, min(tile.rows - row, SIDE),
              min(tile.columns - column, SIDE));
  }
}
