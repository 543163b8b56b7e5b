// The horizontal pass of Pillow's resize, for contiguous UINT8 pixels of 1 to 4 channels. It reads
// every source byte, so it sets a downscale's speed. Taps come four at a time, by word loads, and a
// work-item takes several rows to share their weights. Output pixels are one word each, and rows
// are padded to a multiple of four.
//
// Operands: output, images, the table for columns. Options: LANES; ROWS that a work-item makes at
// once, and its TURNS; PTX.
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

// Makes one column of ROWS rows, which start at these source pixels.
INLINE void SumAcross(global const uchar** firsts, global const int4* weights, int width, int taps,
                      uint* pixels) {
  global const uint* words[ROWS];
  uint shift[ROWS];
  uint carried[ROWS];
  int sums[ROWS][LANES];
  UNROLL for (int r = 0; r < ROWS; ++r) {
    shift[r] = 8 * Misalignment(firsts[r], 4);
    words[r] = (global const uint*)(firsts[r] - Misalignment(firsts[r], 4));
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
          sums[r][(4 * w + b) % LANES] += weight[(4 * w + b) / LANES] * ByteOf(word, b);
        }
      }
      words[r] += LANES;
    }
  }
  UNROLL for (int r = 0; r < ROWS; ++r) pixels[r] = PixelOfSums(sums[r]);
}

KERNEL(resize_across) {
  FIND_ROW(ResizeAcrossParams);
  enum { kRowsPerTurn = GROUP / kAcrossColumns * ROWS };
  const int width = (int)params->width;
  const int pitch = (width + 3) & ~3;
  const int height = params->source.height;
  const int x = TakeDigit(&group, params->tiles_across) * kAcrossColumns + ITEM % kAcrossColumns;
  const int top = TakeDigit(&group, params->tiles_down) * (kRowsPerTurn * TURNS);
  if (x >= width) return;
  const int2 span = ((global const int2*)CONSTANT(2))[x];
  global const int4* const weights =
      (global const int4*)((global const int*)CONSTANT(2) + WEIGHT_AT(width, x, 0));
  const long row_stride = params->source.row_stride;
  const int end = min(top + kRowsPerTurn * TURNS, height);
  int y = top + ITEM / kAcrossColumns * ROWS;
  global const uchar* from =
      OPERAND(1) + (group * params->source.image_stride + (long)span.x * LANES + y * row_stride);
  global uint* to = (global uint*)OPERAND(0) + (((long)group * height + y) * pitch + x);

  NO_UNROLL for (; y < end; y += kRowsPerTurn) {
    global const uchar* firsts[ROWS];
    UNROLL for (int r = 0; r < ROWS; ++r) firsts[r] = from + (y + r < end ? r * row_stride : 0);
    uint pixels[ROWS];
    SumAcross(firsts, weights, width, span.y, pixels);
    UNROLL for (int r = 0; r < ROWS; ++r) {
      if (y + r < end) to[(long)r * pitch] = pixels[r];
    }
    from += kRowsPerTurn * row_stride;
    to += (long)kRowsPerTurn * pitch;
  }
}

#endif
