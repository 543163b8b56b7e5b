#include "server/ops/operators.h"
#include "server/ops/stencil.h"

namespace pixmill {
namespace {

StatusOr<TensorDesc> Infer(const v1::Step& step, std::span<const Argument> inputs,
                           const Limits& /*limits*/) {
  RETURN_IF_ERROR(CheckComputedImage(inputs[0].desc));
  RETURN_IF_ERROR(CheckOddWindowSide("size", step.median_blur().size(), kLongestWindowSide));
  return inputs[0].desc;
}

StatusOr<Value> Lower(const v1::Step& step, std::span<Value> inputs, const TensorDesc& output,
                      PlanBuilder& builder) {
  const int size = step.median_blur().size();
  if (size == 1) return std::move(inputs[0]);
  return ApplyStencil(
      builder, inputs[0],
      {.fold = kFoldMedian, .width = size, .height = size, .border = v1::Sampling::REPLICATE},
      output);
}

}  // namespace

Operator MedianBlurOperator() { return {.infer = Infer, .lower = Lower}; }

}  // namespace pixmill
