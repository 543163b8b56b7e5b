#include <cmath>
#include <numeric>

#include "server/ops/operators.h"
#include "server/ops/stencil.h"

namespace pixmill {
namespace {

constexpr int kLargestSize = 8191;

double SizeFor(const v1::GaussianBlur& blur, DataType dtype) {
  if (blur.size() != 0) return blur.size();
  const int reach = dtype == DataType::kUint8 ? 3 : 4;
  // The first odd number from there on.
  return 2 * std::floor(std::nearbyint(2 * reach * blur.sigma() + 1) / 2) + 1;
}

StatusOr<TensorDesc> Infer(const v1::Step& step, std::span<const Argument> inputs,
                           const Limits& /*limits*/) {
  const v1::GaussianBlur& blur = step.gaussian_blur();
  RETURN_IF_ERROR(CheckComputedImage(inputs[0].desc));
  RETURN_IF_ERROR(CheckEnum("border", blur.border()));
  if (!(blur.sigma() > 0 && std::isfinite(blur.sigma()))) {
    return BadRequest("sigma must be finite and above 0, not ", blur.sigma());
  }
  if (blur.size() < 0 || (blur.size() > 0 && blur.size() % 2 == 0)) {
    return BadRequest("size must be odd and positive, or 0, not ", blur.size());
  }
  if (const double size = SizeFor(blur, inputs[0].desc.dtype); size > kLargestSize) {
    return OverLimit(blur.size() != 0 ? "size is " : "sigma needs a size of ", size,
                     ", over the fixed limit of ", kLargestSize, "; blur a smaller image");
  }
  return inputs[0].desc;
}

StatusOr<Value> Lower(const v1::Step& step, std::span<Value> inputs, const TensorDesc& output,
                      PlanBuilder& builder) {
  const v1::GaussianBlur& blur = step.gaussian_blur();
  const int size = static_cast<int>(SizeFor(blur, output.dtype));
  const int middle = size / 2;
  std::vector<double> bell(size);
  for (int i = 0; i < size; ++i) {
    const double distance = (i - middle) / blur.sigma();
    bell[i] = std::exp(-distance * distance / 2);
  }
  const double total = std::accumulate(bell.begin(), bell.end(), 0.0);
  Stencil stencil{.width = size, .height = size, .separable = true, .border = blur.border()};
  for (int i = 0; i < 2 * size; ++i) {
    stencil.weights.push_back(static_cast<float>(bell[i % size] / total));
  }
  return ApplyStencil(builder, inputs[0], std::move(stencil), output);
}

}  // namespace

Operator GaussianBlurOperator() { return {.infer = Infer, .lower = Lower}; }

}  // namespace pixmill
