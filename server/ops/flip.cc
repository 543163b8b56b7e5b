#include "server/ops/image.h"
#include "server/ops/operators.h"

namespace pixmill {
namespace {

StatusOr<TensorDesc> Infer(const v1::Step& /*step*/, std::span<const Argument> inputs,
                           const Limits& /*limits*/) {
  RETURN_IF_ERROR(CheckImage(inputs[0].desc));
  return inputs[0].desc;
}

StatusOr<Value> Lower(const v1::Step& step, std::span<Value> inputs, const TensorDesc& output,
                      PlanBuilder& /*builder*/) {
  const ImageShape image(output.shape);
  if (step.flip().horizontal()) inputs[0].Flip(image.column_axis);
  if (step.flip().vertical()) inputs[0].Flip(image.row_axis);
  return std::move(inputs[0]);
}

}  // namespace

Operator FlipOperator() { return {.infer = Infer, .lower = Lower}; }

}  // namespace pixmill
