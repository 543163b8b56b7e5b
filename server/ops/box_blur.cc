#include "server/ops/blurs.h"
#include "server/ops/operators.h"

namespace pixmill {
namespace {

int HeightOf(const v1::BoxBlur& blur) { return blur.height() != 0 ? blur.height() : blur.size(); }

StatusOr<TensorDesc> Infer(const v1::Step& step, std::span<const Argument> inputs,
                           const Limits& /*limits*/) {
  const v1::BoxBlur& blur = step.box_blur();
  RETURN_IF_ERROR(CheckComputedImage(inputs[0].desc));
  RETURN_IF_ERROR(CheckEnum("border", blur.border()));
  RETURN_IF_ERROR(CheckWindowSide("size", blur.size(), kLongestSeparableSide));
  RETURN_IF_ERROR(CheckWindowSide("height", HeightOf(blur), kLongestSeparableSide));
  return inputs[0].desc;
}

StatusOr<Value> Lower(const v1::Step& step, std::span<Value> inputs, const TensorDesc& output,
                      PlanBuilder& builder) {
  const v1::BoxBlur& blur = step.box_blur();
  Stencil stencil = BoxStencil(blur.size(), HeightOf(blur));
  stencil.border = blur.border();
  return ApplyStencil(builder, inputs[0], std::move(stencil), output);
}

}  // namespace

Operator BoxBlurOperator() { return {.infer = Infer, .lower = Lower}; }

}  // namespace pixmill
