#include <algorithm>

#include "server/ops/operators.h"

namespace pixmill {
namespace {

StatusOr<TensorDesc> Infer(const v1::Step& step, std::span<const Argument> inputs,
                           const Limits& /*limits*/) {
  const auto& wanted = step.check_shape().shape();
  if (wanted.size() > kMaxRank) {
    return BadRequest("shape has ", wanted.size(), " axes; the most is ", kMaxRank);
  }
  const auto allows = [](int64_t size, int64_t seen) { return size == -1 || size == seen; };
  if (std::ranges::equal(wanted, inputs[0].desc.shape, allows)) return inputs[0].desc;
  return BadRequest("the shape must be ", ToString(Shape(wanted.begin(), wanted.end())),
                    std::ranges::count(wanted, -1) > 0 ? ", where -1 is any size" : "", ", not ",
                    ToString(inputs[0].desc.shape));
}

StatusOr<Value> Lower(const v1::Step& /*step*/, std::span<Value> inputs,
                      const TensorDesc& /*output*/, PlanBuilder& /*builder*/) {
  return std::move(inputs[0]);
}

}  // namespace

Operator CheckShapeOperator() { return {.infer = Infer, .lower = Lower}; }

}  // namespace pixmill
