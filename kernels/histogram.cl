// Counts the 256 levels of UINT8 elements. A work-group takes one part of one histogram's elements.
//
// Operands: counts, which are INT32 [histograms, parts, 256]; source. Option: WIDE.
#include "kernels/lib/params.h"

enum { kHistogramBins = 256, kHistogramPart = 1 << 15 };

typedef struct {
  // Over the histograms, and over the elements of each. `a_stride` is the source's.
  Axes kept;
  Axes reduced;
  long elements;
  Divisor parts;
} HistogramParams;

#ifdef __OPENCL_VERSION__
#include "kernels/lib/batch.h"

// GROUP is kHistogramBins.
KERNEL(histogram) {
  local int counts[kHistogramBins];
  FIND_ROW(HistogramParams);
  global int* const output = (global int*)OPERAND(0) + (long)group * kHistogramBins;
  const Index first = (Index)TakeDigit(&group, params->parts) * kHistogramPart;
  const Index end = (Index)min(first + (long)kHistogramPart, params->elements);
  global const uchar* const source = OPERAND(1) + Locate(&params->kept, group).x;
  counts[ITEM] = 0;
  barrier(CLK_LOCAL_MEM_FENCE);
  for (Index n = first + ITEM; n < end; n += GROUP) {
    atomic_inc(&counts[source[Locate(&params->reduced, n).x]]);
  }
  barrier(CLK_LOCAL_MEM_FENCE);
  output[ITEM] = counts[ITEM];
}

#endif
