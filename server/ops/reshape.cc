#include <algorithm>

#include "server/ops/operators.h"
#include "server/plan/motion.h"

namespace pixmill {
namespace {

StatusOr<TensorDesc> Infer(const v1::Step& step, std::span<const Argument> inputs,
                           const Limits& /*limits*/) {
  const auto& wanted = step.reshape().shape();
  if (wanted.size() > kMaxRank) {
    return BadRequest("shape has ", wanted.size(), " axes; the most is ", kMaxRank);
  }
  TensorDesc output = inputs[0].desc;
  const int64_t elements = output.elements();
  const Shape given(wanted.begin(), wanted.end());
  output.shape = given;
  auto* const free = std::ranges::find(output.shape, -1);
  if (free != output.shape.end()) *free = 1;
  if (std::ranges::any_of(output.shape, [](int64_t size) { return size < 0; })) {
    return BadRequest("shape ", ToString(given), " may have one -1 and no other negative size");
  }
  const int64_t known = output.elements();
  if (free != output.shape.end()) {
    if (known == 0)
      return BadRequest("shape ", ToString(given), ": beside a 0, -1 could be any size");
    *free = elements / known;
  }
  if (output.elements() != elements) {
    return BadRequest("shape ", ToString(given), " does not hold the ", elements, " elements of ",
                      ToString(inputs[0].desc.shape));
  }
  return output;
}

StatusOr<Value> Lower(const v1::Step& /*step*/, std::span<Value> inputs, const TensorDesc& output,
                      PlanBuilder& builder) {
  inputs[0].Reshape(builder, output.shape);
  return std::move(inputs[0]);
}

Motion MotionOf(const v1::Step& /*step*/, std::span<const Argument> inputs,
                const TensorDesc& output) {
  const Shape& from = inputs[0].desc.shape;
  Motion motion{.kind = Motion::Kind::kReshape, .refusal = "splits or merges rows or columns"};
  motion.axes.resize(from.size());
  // An axis lives on where the output has one of its size, with as many elements after it.
  const Shape from_strides = DenseStrides(from);
  const Shape strides = DenseStrides(output.shape);
  int end = output.rank();
  for (size_t axis = from.size(); axis-- > 0;) {
    for (int to = end - 1; to >= 0; --to) {
      if (output.shape[to] != from[axis] || strides[to] != from_strides[axis]) continue;
      motion.axes[axis].to = end = to;
      break;
    }
  }
  return motion;
}

}  // namespace

Operator ReshapeOperator() { return {.infer = Infer, .lower = Lower, .motion = MotionOf}; }

}  // namespace pixmill
