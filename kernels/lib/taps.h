// A resampling table for one axis, made on the host: for each of `count` output indices a TapSpan,
// and then the weights. Weights come in fours, so that neighbouring work-items load them side by
// side.
#pragma once

#include "kernels/lib/params.h"

typedef struct {
  int first;  // The first source index.
  int count;  // 0 where the output is filled instead.
} TapSpan;

// Pillow's fixed-point weights have this many bits after the point.
enum { kWeightBits = 22 };

// In words from the table's start.
#define WEIGHT_AT(count, index, tap) \
  (((count) + 1L) / 2 * 4 + ((tap) / 4 * (long)(count) + (index)) * 4 + (tap) % 4)

#if defined(__OPENCL_VERSION__) && defined(LANES)
#include "kernels/lib/bytes.h"

// A word of LANES bytes, from their sums in fixed point.
INLINE uint PixelOfSums(const int* sums) {
  int levels[4] = {0};
  UNROLL for (int c = 0; c < LANES; ++c) levels[c] = sums[c] >> kWeightBits;
  return PackBytes(levels[0], levels[1], levels[2], levels[3]);
}

#endif
