#include "server/plan/axes.h"

#include <bit>

#include "server/base/checked.h"

namespace pixmill {

Loops LoopsOver(const View& a, const View& b) {
  Loops loops;
  for (size_t axis = 0; axis < a.shape.size(); ++axis) {
    Loop loop{a.shape[axis], a.strides[axis] * SizeOf(a.dtype), b.strides[axis] * SizeOf(b.dtype)};
    if (loop.count == 1) continue;
    if (!loops.empty() && loops.back().a_stride == loop.count * loop.a_stride &&
        loops.back().b_stride == loop.count * loop.b_stride) {
      loop.count *= loops.back().count;
      loops.pop_back();
    }
    loops.push_back(loop);
  }
  return loops;
}

int64_t TakeContiguous(Loops& loops, int64_t element_bytes) {
  if (loops.empty() || loops.back().a_stride != element_bytes ||
      loops.back().b_stride != element_bytes) {
    return element_bytes;
  }
  const int64_t bytes = loops.back().count * element_bytes;
  loops.pop_back();
  return bytes;
}

int64_t TurnsOf(std::span<const Loop> loops) {
  int64_t turns = 1;
  for (const Loop& loop : loops) turns = SaturatingMultiply(turns, loop.count);
  return turns;
}

Divisor DivisorOf(int64_t size) {
  if (size < 1 || size > INT32_MAX) return {size, 0, 0};  // Every quotient is 0.
  const int shift = std::bit_width(static_cast<uint64_t>(size - 1));
  return {size, static_cast<uint32_t>(CeilDiv(int64_t{1} << (31 + shift), size)),
          static_cast<uint32_t>(shift)};
}

Axes AxesOf(std::span<const Loop> loops) {
  Axes axes{.rank = std::max<int64_t>(std::ssize(loops), 1), .axis = {{DivisorOf(1), 0, 0}}};
  for (size_t i = 0; i < loops.size(); ++i) {
    const Loop& loop = loops[loops.size() - 1 - i];
    axes.axis[i] = {DivisorOf(loop.count), loop.a_stride, loop.b_stride};
  }
  return axes;
}

ChannelIndex ChannelIndexOf(const Shape& dense_shape, int axis) {
  if (axis < 0) return {DivisorOf(1), DivisorOf(1)};
  return {DivisorOf(DenseStrides(dense_shape)[axis]), DivisorOf(dense_shape[axis])};
}

DataType UnitType(int64_t bytes) {
  if (bytes == 1) return DataType::kUint8;
  return bytes == 2 ? DataType::kUint16 : DataType::kInt32;
}

}  // namespace pixmill
