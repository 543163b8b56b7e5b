// The horizontal pass of Pillow's resize, for contiguous UINT8 pixels of 1 to 4 channels. It reads
// every source byte, so it sets a downscale's speed. Taps come four at a time, by word loads, and a
// work-item takes several rows to share their weights. Output pixels are one word each.
//
// Operands: output, images, the table for columns. Options: LANES; ROWS per work-item.
#include "kernels/lib/taps.h"

// A work-group's output is this wide.
enum { kAcrossColumns = 32 };

typedef struct {
  ImageLayout source;
  Divisor tiles_across;
  Divisor tiles_down;
  long width;
} ResizeAcrossParams;

#ifdef __OPENCL_VERSION__
#include "kernels/lib/bytes.h"

KERNEL(resize_across) {
  FIND_ROW(ResizeAcrossParams);
  const int width = (int)params->width;
  const int height = params->source.height;
  const int x = TakeDigit(&group, params->tiles_across) * kAcrossColumns + ITEM % kAcrossColumns;
  const int y =
      (TakeDigit(&group, params->tiles_down) * (GROUP / kAcrossColumns) + ITEM / kAcrossColumns) *
      ROWS;
  if (x >= width || y >= height) return;
  global const TapSpan* const span = (global const TapSpan*)CONSTANT(2) + x;
  const int taps = span->count;
  global const int4* weights =
      (global const int4*)((global const int*)CONSTANT(2) + WEIGHT_AT(width, x, 0));
  global const uchar* const column =
      OPERAND(1) + (group * params->source.image_stride + (long)span->first * LANES);

  global const uint* words[ROWS];
  uint shift[ROWS];
  uint carried[ROWS];
  int sums[ROWS][LANES];
  UNROLL for (int r = 0; r < ROWS; ++r) {
    global const uchar* const first = column + min(y + r, height - 1) * params->source.row_stride;
    shift[r] = 8 * Misalignment(first, 4);
    words[r] = (global const uint*)(first - Misalignment(first, 4));
    carried[r] = *words[r];
    UNROLL for (int c = 0; c < LANES; ++c) sums[r][c] = 1 << (kWeightBits - 1);
  }
  // Taps past the last have weight 0.
  NO_UNROLL for (int tap = 0; tap < taps; tap += 4, weights += width) {
    int weight[4];
    vstore4(*weights, 0, weight);
    UNROLL for (int r = 0; r < ROWS; ++r) {
      UNROLL for (int w = 0; w < LANES; ++w) {
        const uint next = words[r][w + 1];
        const uint word = Funnel(carried[r], next, shift[r]);
        carried[r] = next;
        UNROLL for (int b = 0; b < 4; ++b) {
          sums[r][(4 * w + b) % LANES] += weight[(4 * w + b) / LANES] * (int)(word >> 8 * b & 255);
        }
      }
      words[r] += LANES;
    }
  }

  global uint* const output = (global uint*)OPERAND(0) + (((long)group * height + y) * width + x);
  UNROLL for (int r = 0; r < ROWS; ++r) {
    uint pixel = 0;
    UNROLL for (int c = 0; c < LANES; ++c) pixel |= (uint)clamp(sums[r][c] >> kWeightBits, 0, 255)
                                                    << 8 * c;
    if (y + r < height) output[(long)r * width] = pixel;
  }
}

#endif
