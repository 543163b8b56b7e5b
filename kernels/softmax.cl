// Softmax along the middle axis of a dense [outer, length, inner]. Each of a line's lanes takes
// every `lanes`th value, and then the lanes' greatest values and sums are merged.
//
// Operands: output, source. Options: SRC; WIDE.
#include "kernels/lib/params.h"

enum { kSoftmaxGroup = 128 };

typedef struct {
  Divisor inner;
  long length;
  long lines;
  int lane_shift;  // A line has 1 << lane_shift lanes.
  int log;
} SoftmaxParams;

#ifdef __OPENCL_VERSION__
#include "kernels/lib/types.h"

KERNEL(softmax) {
  local float tops[GROUP];
  local float sums[GROUP];
  FIND_ROW(SoftmaxParams);
  const int lanes = 1 << params->lane_shift;
  const int lane = ITEM & (lanes - 1);
  const Index line = (Index)group * (GROUP >> params->lane_shift) + (ITEM >> params->lane_shift);
  const Index length = line < (Index)params->lines ? (Index)params->length : 0;
  const Index outer = DivideIndex(line, params->inner);
  const long stride = params->inner.size * SIZE_OF(SRC);
  const long start = outer * params->length * stride + (line * (long)SIZE_OF(SRC) - outer * stride);
  global const uchar* const from = OPERAND(1) + start;

  // Finite, so that a lane of nothing but -infinity adds 0 and no NaN.
  float top = -FLT_MAX;
  for (Index i = lane; i < length; i += lanes) top = fmax(top, LoadFloat(SRC, from + i * stride));
  float sum = 0;
  for (Index i = lane; i < length; i += lanes) sum += exp(LoadFloat(SRC, from + i * stride) - top);
  tops[ITEM] = top;
  sums[ITEM] = sum;
  barrier(CLK_LOCAL_MEM_FENCE);
  const int first = ITEM - lane;
  for (int i = 0; i < lanes; ++i) top = fmax(top, tops[first + i]);
  sum = 0;
  for (int i = 0; i < lanes; ++i) sum = fma(sums[first + i], exp(tops[first + i] - top), sum);

  global uchar* const to = OPERAND(0) + start;
  const bool in_logs = params->log != 0;
  const float log_of_sum = log(sum);
  for (Index i = lane; i < length; i += lanes) {
    const float below = LoadFloat(SRC, from + i * stride) - top;
    const float result = in_logs ? below - log_of_sum : exp(below) / sum;
    StoreBits(SIZE_OF(SRC), BitsOfFloat(SRC, result), to + i * stride);
  }
}

#endif
