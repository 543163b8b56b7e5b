// The vertical pass of Pillow's resize where it comes first. It takes rows of contiguous bytes and
// needs to know nothing of their channels. Output rows are padded to a multiple of 16 bytes.
//
// Operands: output, images, the table for rows. Options: WORDS that a work-item makes; PTX.
#include "kernels/lib/taps.h"

// The work-items that share a row. The other rows of a work-group read much the same source.
enum { kBytesDownSharing = 32 };

typedef struct {
  ImageLayout source;
  Divisor tiles_across;
  Divisor tiles_down;
  long row_bytes;
  long pitch;
  long height;
} ResizeBytesDownParams;

#ifdef __OPENCL_VERSION__
#include "kernels/lib/bytes.h"

KERNEL(resize_bytes_down) {
  FIND_ROW(ResizeBytesDownParams);
  const int height = (int)params->height;
  const long byte = 4L * WORDS *
                    ((long)TakeDigit(&group, params->tiles_across) * kBytesDownSharing +
                     ITEM % kBytesDownSharing);
  const int y = TakeDigit(&group, params->tiles_down) * (GROUP / kBytesDownSharing) +
                ITEM / kBytesDownSharing;
  if (byte >= params->row_bytes || y >= height) return;
  const int2 span = ((global const int2*)CONSTANT(2))[y];
  global const int4* weights =
      (global const int4*)((global const int*)CONSTANT(2) + WEIGHT_AT(height, y, 0));
  const long row_stride = params->source.row_stride;
  global const uchar* at =
      OPERAND(1) + (group * params->source.image_stride + span.x * row_stride + byte);

  int sums[4 * WORDS];
  UNROLL for (int i = 0; i < 4 * WORDS; ++i) sums[i] = 1 << (kWeightBits - 1);
  NO_UNROLL for (int left = span.y; left > 0; left -= 4, weights += height) {
    int weight[4];
    uint words[4][4];
    vstore4(*weights, 0, weight);
    // Taps past the last repeat it, with weight 0.
    UNROLL for (int tap = 0; tap < 4; ++tap) {
      vstore4(LoadUnaligned(at, WORDS), 0, words[tap]);
      if (tap + 1 < left) at += row_stride;
    }
    UNROLL for (int tap = 0; tap < 4; ++tap) {
      UNROLL for (int i = 0; i < 4 * WORDS; ++i) {
        sums[i] += weight[tap] * ByteOf(words[tap][i / 4], i % 4);
      }
    }
  }
  uint result[4] = {0};
  UNROLL for (int w = 0; w < WORDS; ++w) result[w] = PixelOfSums(sums + 4 * w);
  StoreWords(vload4(0, result), WORDS,
             OPERAND(0) + (((long)group * height + y) * params->pitch + byte));
}

#endif
