// Shapes and strides made into the loops that kernels run.
#pragma once

#include <span>

#include "kernels/lib/params.h"
#include "server/plan/builder.h"

namespace pixmill {

// One loop over two operands. Strides are in bytes.
struct Loop {
  int64_t count = 1;
  int64_t a_stride = 0;
  int64_t b_stride = 0;
};

// Outermost first.
using Loops = absl::InlinedVector<Loop, kMaxAxes>;

// Over two views of one shape, without the axes of size 1, and with neighbours merged where both
// views allow.
Loops LoopsOver(const View& a, const View& b);
// Removes the innermost loop if it is contiguous in both, and gives the bytes that then are.
int64_t TakeContiguous(Loops& loops, int64_t element_bytes);
int64_t TurnsOf(std::span<const Loop> loops);

Divisor DivisorOf(int64_t size);
Axes AxesOf(std::span<const Loop> loops);
// `axis` may be -1, for no channels.
ChannelIndex ChannelIndexOf(const Shape& dense_shape, int axis);

// Whether a count or an offset needs a kernel's WIDE form. The margin is for the last work-group.
inline bool IsWide(int64_t count) { return count > INT32_MAX - (1 << 20); }

// The plain type that moves this many bytes (1, 2 or 4) unchanged.
DataType UnitType(int64_t bytes);

}  // namespace pixmill
