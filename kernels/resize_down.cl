// The vertical pass of Pillow's resize, on the pixels that resize_across makes. A work-item sums
// four columns at once into local memory. The results are bytes, so where it can a work-group runs
// the pixel program once for each level and looks its pixels up.
//
// Operands: the output, the pixels and the table for rows.
// Options: those of lib/image.h; PTX.
#include "kernels/lib/taps.h"

typedef struct {
  ImageStore store;
  long source_height;
  // A multiple of 16 bytes.
  long source_row_stride;
  // The window's other columns are filled.
  int first_column;
  int end_column;
  uchar fill[8];
} ResizeDownParams;

#ifdef __OPENCL_VERSION__
#define IN_RANGE 1
#define ROUNDED 1
#include "kernels/lib/image.h"

#define PER_PIXEL (MIXES_CHANNELS || TENSOR)
#define LOOKS_UP ((STEPS || OWN != DST) && !PER_PIXEL)

// One row of four columns, which start at `column`.
INLINE uint4 SumDown(global const uchar* column, long row_stride, int2 span,
                     global const int4* weights, int height) {
  int sums[4][LANES];
  UNROLL for (int i = 0; i < 4 * LANES; ++i) sums[i / LANES][i % LANES] = 1 << (kWeightBits - 1);
  global const uchar* at = column + span.x * row_stride;
  NO_UNROLL for (int left = span.y; left > 0; left -= 4, weights += height) {
    int weight[4];
    uint pixels[4][4];
    vstore4(*weights, 0, weight);
    // Taps past the last repeat it, with weight 0.
    UNROLL for (int tap = 0; tap < 4; ++tap) {
      vstore4(*(global const uint4*)at, 0, pixels[tap]);
      if (tap + 1 < left) at += row_stride;
    }
    UNROLL for (int tap = 0; tap < 4; ++tap) {
      UNROLL for (int i = 0; i < 4 * LANES; ++i) {
        sums[i / LANES][i % LANES] += weight[tap] * ByteOf(pixels[tap][i / LANES], i % LANES);
      }
    }
  }
  return (uint4)(PixelOfSums(sums[0]), PixelOfSums(sums[1]), PixelOfSums(sums[2]),
                 PixelOfSums(sums[3]));
}

KERNEL(resize_down) {
  FIND_ROW(ResizeDownParams);
  enum { kFours = kTileWidth / 4 };
  DECLARE_TILE(tile, &params->store);
  local uint4 summed[TILE_HEIGHT * kFours];
  local uint stored_bits[LOOKS_UP ? LANES : 1][256];
  const int height = params->store.window.height;
  const uint fill = *(global const uint*)params->fill;
  const long row_stride = params->source_row_stride;
  const int four = (int)((uint)ITEM % kFours);
  global const uchar* const column = OPERAND(1) + (tile.image * params->source_height * row_stride +
                                                   4L * (tile.in_window.x + 4 * four));
  global const int* const table = (global const int*)CONSTANT(2);
  global const int4* const weights = (global const int4*)(table + WEIGHT_AT(height, 0, 0));
  const int end_row = 4 * four < tile.end.x ? tile.end.y : 0;
  NO_UNROLL for (int row = (int)((uint)ITEM / kFours); row < end_row; row += GROUP / kFours) {
    const int y = tile.in_window.y + row;
    const int2 span = ((global const int2*)table)[y];
    summed[row * kFours + four] =
        span.y > 0 ? SumDown(column, row_stride, span, weights + y, height) : (uint4)fill;
  }
  for (int level = ITEM; LOOKS_UP && level < 256; level += GROUP) {
    uint bits[4];
    FinishPixel(&tile, 0, 0, (float4)level, bits);
    UNROLL for (int c = 0; c < LANES; ++c) stored_bits[c][level] = bits[c];
  }
  barrier(CLK_LOCAL_MEM_FENCE);

  const int x = tile.in_window.x + COLUMN;
  const bool filled = x < params->first_column || x >= params->end_column;
  const int rows = COLUMN < tile.end.x ? tile.end.y : 0;
  const long channel_stride = params->store.window.channel_stride;
  const long step = ROW_STEP * params->store.window.row_stride;
  global uchar* at = OutputAt(&tile, FIRST_ROW, 0);
  _Pragma("unroll 4") for (int row = FIRST_ROW; row < rows; row += ROW_STEP, at += step) {
    const uint pixel = filled ? fill : ((local const uint*)summed)[row * kTileWidth + COLUMN];
    uint bits[4] = {0};
    UNROLL for (int c = 0; c < LANES; ++c) {
      bits[c] = LOOKS_UP ? stored_bits[c][ByteOf(pixel, c)] : ByteOf(pixel, c);
    }
    if (PER_PIXEL) FinishPixel(&tile, row, 0, convert_float4(vload4(0, bits)), bits);
    PutBits(&tile, row, at, channel_stride, bits);
  }
  Flush(&tile);
}

#endif
