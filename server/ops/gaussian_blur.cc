// gaussian_blur, and unsharp_mask, which pushes each pixel away from that blur.
#include <cmath>

#include "server/ops/blurs.h"
#include "server/ops/operators.h"

namespace pixmill {
namespace {

// `Blur` is either operator's message.
template <typename Blur>
double SizeOfBlur(const Blur& blur, DataType dtype) {
  if (blur.size() != 0) return blur.size();
  const int reach = dtype == DataType::kUint8 ? 3 : 4;
  // The first odd number from there on.
  return 2 * std::floor(std::nearbyint(2 * reach * blur.sigma() + 1) / 2) + 1;
}

template <typename Blur>
Status CheckBlur(const Blur& blur, const TensorDesc& image) {
  RETURN_IF_ERROR(CheckComputedImage(image));
  RETURN_IF_ERROR(CheckEnum("border", blur.border()));
  if (!std::isfinite(blur.sigma()) || blur.sigma() < 0 || (blur.sigma() == 0 && blur.size() == 0)) {
    return BadRequest("sigma must be finite and above 0, or 0 with a size, not ", blur.sigma());
  }
  if (blur.size() != 0) return CheckOddWindowSide("size", blur.size(), kLongestSeparableSide);
  if (const double size = SizeOfBlur(blur, image.dtype); size > kLongestSeparableSide) {
    return OverLimit("sigma needs a size of ", size, ", over the fixed limit of ",
                     kLongestSeparableSide, "; blur a smaller image");
  }
  return OkStatus();
}

template <typename Blur>
Stencil StencilOf(const Blur& blur, const TensorDesc& image, bool exact_weights = false,
                  int height = 0) {
  const auto size = static_cast<int>(SizeOfBlur(blur, image.dtype));
  Stencil stencil = GaussianStencil(blur.sigma(), size, height != 0 ? height : size,
                                    IsPlainBytes(image) && !exact_weights);
  stencil.border = blur.border();
  return stencil;
}

StatusOr<TensorDesc> InferBlur(const v1::Step& step, std::span<const Argument> inputs,
                               const Limits& /*limits*/) {
  RETURN_IF_ERROR(CheckBlur(step.gaussian_blur(), inputs[0].desc));
  if (const int height = step.gaussian_blur().height(); height != 0) {
    RETURN_IF_ERROR(CheckOddWindowSide("height", height, kLongestSeparableSide));
  }
  return inputs[0].desc;
}

StatusOr<Value> LowerBlur(const v1::Step& step, std::span<Value> inputs, const TensorDesc& output,
                          PlanBuilder& builder) {
  const v1::GaussianBlur& blur = step.gaussian_blur();
  return ApplyStencil(builder, inputs[0],
                      StencilOf(blur, output, blur.exact_weights(), blur.height()), output);
}

StatusOr<TensorDesc> InferMask(const v1::Step& step, std::span<const Argument> inputs,
                               const Limits& /*limits*/) {
  const v1::UnsharpMask& mask = step.unsharp_mask();
  RETURN_IF_ERROR(CheckBlur(mask, inputs[0].desc));
  RETURN_IF_ERROR(CheckFitsFloat("amount", mask.amount()));
  RETURN_IF_ERROR(CheckFitsFloat("threshold", mask.threshold()));
  if (mask.threshold() < 0) return BadRequest("threshold cannot be negative: ", mask.threshold());
  return inputs[0].desc;
}

StatusOr<Value> LowerMask(const v1::Step& step, std::span<Value> inputs, const TensorDesc& output,
                          PlanBuilder& builder) {
  const v1::UnsharpMask& mask = step.unsharp_mask();
  Stencil stencil = StencilOf(mask, output);
  stencil.blend = kBlendSharpen;
  stencil.level =
      static_cast<float>(mask.threshold()) / output.quantization.value_or(Quantization{}).scale;
  stencil.above = static_cast<float>(mask.has_amount() ? mask.amount() : 1);
  return ApplyStencil(builder, inputs[0], std::move(stencil), output);
}

}  // namespace

Operator GaussianBlurOperator() { return {.infer = InferBlur, .lower = LowerBlur}; }
Operator UnsharpMaskOperator() { return {.infer = InferMask, .lower = LowerMask}; }

}  // namespace pixmill
