// Multiplies and adds, to time a device. It has no table: `row_count` is its number of turns.
#include "kernels/lib/params.h"

enum { kSpeedRounds = 8, kSpeedMultiplyAddsPerTurn = kSpeedRounds * 16 };

#ifdef __OPENCL_VERSION__
#include "kernels/lib/batch.h"

// Four chains fill a GPU's lanes. On a CPU they leave gaps, so a busy sibling thread costs little.
KERNEL(speed) {
  const float4 factor = 0.5f + ITEM * 0x1p-10f;
  const float4 term = (float4)(1, 2, 3, 4) * factor;
  float4 a = term;
  float4 b = term + 5;
  float4 c = term + 10;
  float4 d = term + 15;
  // A count that differs among work-items keeps PoCL from turning the loops inside out.
  NO_UNROLL for (uint turn = ITEM == 0; turn < row_count; ++turn) {
    UNROLL for (int i = 0; i < kSpeedRounds; ++i) {
      a = fma(a, factor, term);
      b = fma(b, factor, term);
      c = fma(c, factor, term);
      d = fma(d, factor, term);
    }
  }
  // It is never negative, which no compiler can tell.
  const float4 sums = a + b + c + d;
  if (sums.x + sums.y + sums.z + sums.w < 0) *slot0 = 1;
}

#endif
