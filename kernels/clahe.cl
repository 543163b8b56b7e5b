// CLAHE's last step: each value is looked up in the tables of the four nearest regions, and the
// results are mixed as OpenCV mixes them. A work-item takes four bytes from each of some rows.
//
// Operands: the output, which is dense; the images, whose rows are packed; the cells of
// level_tables.cl. Options: LANES; PTX.
#include "kernels/lib/adjust.h"
#include "kernels/lib/params.h"

enum { kClaheWords = 32, kClaheRows = 8 };

typedef struct {
  ImageLayout source;
  Divisor groups_across;
  Divisor groups_down;
  int columns;
  int rows;
  // One over a region's sides.
  float per_column;
  float per_row;
} ClaheParams;

#ifdef __OPENCL_VERSION__
#include "kernels/lib/bytes.h"

// Gives the cell, and how far into it the pixel lies.
INLINE int CellOf(int pixel, float per_pixel, int regions, float* share) {
  const float place = (float)pixel * per_pixel - 0.5f;
  const float before = floor(place);
  *share = place - before;
  return min((int)before + 1, regions);
}

INLINE float CornerOf(uint corners, int index) {
  return FloatOfBits(UINT8, ByteOf(corners, index));
}

KERNEL(clahe) {
  FIND_ROW(ClaheParams);
  const uint byte =
      4 * (TakeDigit(&group, params->groups_across) * kClaheWords + ITEM % kClaheWords);
  const int top =
      (TakeDigit(&group, params->groups_down) * (GROUP / kClaheWords) + ITEM / kClaheWords) *
      kClaheRows;
  const long row_bytes = (long)params->source.width * LANES;
  const int height = params->source.height;
  if (byte >= row_bytes || top >= height) return;

  global const uchar* const source = OPERAND(1) + (group * params->source.image_stride + byte);
  const long row_stride = params->source.row_stride;
  uint words[kClaheRows];
  UNROLL for (int i = 0; i < kClaheRows; ++i) {
    words[i] = LoadUnaligned(source + min(top + i, height - 1) * row_stride, 1).x;
  }
  const int columns = params->columns;
  const int rows = params->rows;
  uint table_at[4];
  float right[4];
  UNROLL for (int i = 0; i < 4; ++i) {
    const int cell = CellOf((byte + i) / LANES, params->per_column, columns, &right[i]);
    table_at[i] = (cell * COLORS + (byte + i) % LANES % COLORS) * kLevels;
  }
  const int row_words = (columns + 1) * COLORS * kLevels;
  global const uint* const cells =
      (global const uint*)OPERAND(2) + (long)group * (rows + 1) * row_words;
  global uchar* const output = OPERAND(0) + (((long)group * height + top) * row_bytes + byte);
  const float per_row = params->per_row;
  const int bytes = (int)min(row_bytes - byte, 4L);
  UNROLL for (int row = 0; row < kClaheRows; ++row) {
    float down;
    const uint first = CellOf(top + row, per_row, rows, &down) * row_words;
    int results[4];
    UNROLL for (int i = 0; i < 4; ++i) {
      const int level = ByteOf(words[row], i);
      const uint corners = cells[first + table_at[i] + level];
      const float upper = CornerOf(corners, 0) * (1 - right[i]) + CornerOf(corners, 1) * right[i];
      const float lower = CornerOf(corners, 2) * (1 - right[i]) + CornerOf(corners, 3) * right[i];
      const int mixed = as_int(upper * (1 - down) + lower * down + ROUNDER) - as_int(ROUNDER);
      results[i] = LANES > COLORS && i % LANES == COLORS ? level : mixed;
    }
    if (top + row < height) {
      StoreFirstBytes(PackBytes(results[0], results[1], results[2], results[3]), bytes,
                      output + row * row_bytes);
    }
  }
}

#endif
