#include <algorithm>
#include <cstdlib>

#include "server/base/checked.h"
#include "server/ops/operators.h"
#include "server/plan/motion.h"

namespace pixmill {
namespace {

struct Range {
  int axis = 0;
  int64_t first = 0;
  int64_t count = 0;
  int64_t stride = 1;
};

StatusOr<Range> RangeOf(const v1::Slice& slice, const TensorDesc& input) {
  if (slice.axis() < -input.rank() || slice.axis() >= input.rank()) {
    return BadRequest("axis ", slice.axis(), " is not an axis of ", ToString(input.shape));
  }
  const int axis = slice.axis() < 0 ? slice.axis() + input.rank() : slice.axis();
  const int64_t size = input.shape[axis];
  // Any longer stride takes one element as well.
  const int64_t longest = std::max<int64_t>(size, 1);
  const int64_t stride = slice.stride() == 0 ? 1 : std::clamp(slice.stride(), -longest, longest);
  // Going backwards, -1 is the place before the first element.
  const int64_t lowest = stride > 0 ? 0 : -1;
  const int64_t highest = size + lowest;
  const auto place = [&](int64_t index) {
    return std::clamp(index < 0 ? index + size : index, lowest, highest);
  };
  const int64_t first = slice.has_start() ? place(slice.start()) : stride > 0 ? lowest : highest;
  const int64_t end = slice.has_stop() ? place(slice.stop()) : stride > 0 ? highest : lowest;
  const int64_t reach = std::max<int64_t>(stride > 0 ? end - first : first - end, 0);
  return Range{axis, first, CeilDiv(reach, std::abs(stride)), stride};
}

StatusOr<TensorDesc> Infer(const v1::Step& step, std::span<const Argument> inputs,
                           const Limits& /*limits*/) {
  TensorDesc output = inputs[0].desc;
  ASSIGN_OR_RETURN(const Range range, RangeOf(step.slice(), output));
  output.shape[range.axis] = range.count;
  return output;
}

StatusOr<Value> Lower(const v1::Step& step, std::span<Value> inputs, const TensorDesc& output,
                      PlanBuilder& builder) {
  if (output.elements() == 0) return Value(output, builder.NewTensor(output.dtype, output.shape));
  Value& value = inputs[0];
  ASSIGN_OR_RETURN(const Range range, RangeOf(step.slice(), value.desc()));
  const int64_t last = range.first + (range.count - 1) * range.stride;
  value.Slice(builder, range.axis, std::min(range.first, last), std::abs(last - range.first) + 1);
  if (range.stride < 0) value.Flip(range.axis);
  value.KeepEvery(builder, range.axis, std::abs(range.stride));
  return std::move(value);
}

Motion MotionOf(const v1::Step& step, std::span<const Argument> inputs, const TensorDesc& output) {
  const Range range = *RangeOf(step.slice(), inputs[0].desc);
  const double scale = 1 / static_cast<double>(range.stride);
  Motion motion = KeepingAxes(output.rank());
  // The first element's centre becomes the output's first.
  motion.axes[range.axis] = {range.axis, scale,
                             0.5 - (static_cast<double>(range.first) + 0.5) * scale};
  return motion;
}

}  // namespace

Operator SliceOperator() { return {.infer = Infer, .lower = Lower, .motion = MotionOf}; }

}  // namespace pixmill
