// The vertical pass of Pillow's resize, on the pixels that resize_across makes. Its results are
// bytes, so a work-group takes the pointwise steps once for each level and looks its pixels up.
//
// Operands: those of lib/image.h, then the pixels and the table for rows.
// Options: those of lib/image.h; ROWS that a work-item makes at once; PTX.
#include "kernels/lib/taps.h"

typedef struct {
  ImageStore store;
  long source_height;
  // The window's other columns are filled.
  int first_column;
  int end_column;
  uchar fill[8];
} ResizeDownParams;

#ifdef __OPENCL_VERSION__
#define IN_RANGE 1
#include "kernels/lib/image.h"

#define LOOKS_UP (STEPS || OWN != DST)

// For ROWS rows of one column. Taps past a row's last have weight 0.
INLINE void SumDown(global const uint* column, uint width, int last_row, global const int* table,
                    int height, const int* rows, int* taps, int sums[ROWS][LANES]) {
  int first[ROWS];
  int most_taps = 0;
  UNROLL for (int r = 0; r < ROWS; ++r) {
    const int2 span = ((global const int2*)table)[rows[r]];
    first[r] = span.x;
    taps[r] = span.y;
    most_taps = max(most_taps, span.y);
    UNROLL for (int c = 0; c < LANES; ++c) sums[r][c] = 1 << (kWeightBits - 1);
  }
  global const int4* fours = (global const int4*)(table + WEIGHT_AT(height, 0, 0));
  NO_UNROLL for (int tap = 0; tap < most_taps; tap += 4, fours += height) {
    uint pixels[ROWS][4];
    int weights[ROWS][4];
    UNROLL for (int r = 0; r < ROWS; ++r) {
      vstore4(fours[(uint)rows[r]], 0, weights[r]);
      UNROLL for (int i = 0; i < 4; ++i) {
        const uint row = min(first[r] + tap + i, last_row);
        pixels[r][i] =
            *(global const uint*)((global const uchar*)column + (ulong)row * (4 * width));
      }
    }
    UNROLL for (int r = 0; r < ROWS; ++r) {
      UNROLL for (int i = 0; i < 4; ++i) {
        UNROLL for (int c = 0; c < LANES; ++c) sums[r][c] +=
            weights[r][i] * ByteOf(pixels[r][i], c);
      }
    }
  }
}

KERNEL(resize_down) {
  FIND_ROW(ResizeDownParams);
  DECLARE_TILE(tile, &params->store);
  local uint stored_bits[LOOKS_UP ? LANES : 1][256];
  if (LOOKS_UP) {
    for (int level = ITEM; level < 256; level += GROUP) {
      uint bits[4];
      FinishPixel(&tile, 0, (float4)level, bits);
      UNROLL for (int c = 0; c < LANES; ++c) stored_bits[c][level] = bits[c];
    }
    barrier(CLK_LOCAL_MEM_FENCE);
  }

  const int width = params->store.window.width;
  const int height = params->store.window.height;
  const int x = tile.in_window.x + COLUMN;
  const bool filled_column = x < params->first_column || x >= params->end_column;
  const uint fill = *(global const uint*)params->fill;
  global const uint* const column =
      (global const uint*)OPERAND(2) + (tile.image * params->source_height * width + x);
  const int end_row = x < width ? tile.end.y : 0;
  NO_UNROLL for (int top = FIRST_ROW * ROWS; top < end_row; top += ROW_STEP * ROWS) {
    int rows[ROWS];
    int taps[ROWS];
    int sums[ROWS][LANES];
    UNROLL for (int r = 0; r < ROWS; ++r) rows[r] = tile.in_window.y + min(top + r, end_row - 1);
    SumDown(column, width, (int)params->source_height - 1, (global const int*)CONSTANT(3), height,
            rows, taps, sums);
    UNROLL for (int r = 0; r < ROWS; ++r) {
      uint bits[4] = {0};
      UNROLL for (int c = 0; c < LANES; ++c) {
        const int level = filled_column || taps[r] == 0 ? ByteOf(fill, c)
                                                        : clamp(sums[r][c] >> kWeightBits, 0, 255);
        bits[c] = LOOKS_UP ? stored_bits[c][level] : level;
      }
      PutBits(&tile, top + r, 0, bits);
    }
  }
  Flush(&tile);
}

#endif
