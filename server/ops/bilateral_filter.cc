#include <algorithm>
#include <cfloat>
#include <cmath>
#include <numbers>

#include "server/ops/operators.h"
#include "server/ops/stencil.h"

namespace pixmill {
namespace {

double RadiusOf(const v1::BilateralFilter& filter) {
  const int given = filter.size() / 2;
  return std::max(filter.size() != 0 ? given : std::nearbyint(1.5 * filter.sigma_space()), 1.0);
}

// The base-2 logarithm of a Gaussian's weight at `distance`.
float Falloff(double distance, double sigma) {
  const double sigmas = distance / sigma;
  return static_cast<float>(std::max<double>(-std::numbers::log2e / 2 * sigmas * sigmas, -FLT_MAX));
}

Status CheckSigma(const char* field, double sigma) {
  if (std::isfinite(sigma) && sigma > 0) return OkStatus();
  return BadRequest(field, " must be finite and above 0, not ", sigma);
}

StatusOr<TensorDesc> Infer(const v1::Step& step, std::span<const Argument> inputs,
                           const Limits& /*limits*/) {
  const v1::BilateralFilter& filter = step.bilateral_filter();
  const TensorDesc& image = inputs[0].desc;
  RETURN_IF_ERROR(CheckComputedImage(image));
  if (ImageShape(image.shape).channels > 4) {
    return BadRequest("inputs: colours of up to 4 channels are compared, not ", ToString(image));
  }
  RETURN_IF_ERROR(CheckEnum("border", filter.border()));
  RETURN_IF_ERROR(CheckSigma("sigma_color", filter.sigma_color()));
  RETURN_IF_ERROR(CheckSigma("sigma_space", filter.sigma_space()));
  if (filter.size() != 0) {
    RETURN_IF_ERROR(CheckWindowSide("size", filter.size(), kLongestWindowSide));
  } else if (const double size = 2 * RadiusOf(filter) + 1; size > kLongestWindowSide) {
    return OverLimit("sigma_space needs a size of ", size, ", over the fixed limit of ",
                     kLongestWindowSide, "; give a size");
  }
  return image;
}

StatusOr<Value> Lower(const v1::Step& step, std::span<Value> inputs, const TensorDesc& output,
                      PlanBuilder& builder) {
  const v1::BilateralFilter& filter = step.bilateral_filter();
  const int radius = static_cast<int>(RadiusOf(filter));
  const int side = 2 * radius + 1;
  Stencil stencil{
      .fold = kFoldBilateral,
      .width = side,
      .height = side,
      .weights = std::vector<float>(size_t{2} * side),
      .border = filter.border(),
      .falloff = Falloff(output.quantization.value_or(Quantization{}).scale, filter.sigma_color())};
  for (int i = 0; i < side; ++i) {
    const int x = i - radius;
    stencil.weights[i] = Falloff(x, filter.sigma_space());
    // The window is a disc.
    stencil.weights[side + i] =
        static_cast<float>(radius - std::floor(std::sqrt(radius * radius - x * x)));
  }
  return ApplyStencil(builder, inputs[0], std::move(stencil), output);
}

}  // namespace

Operator BilateralFilterOperator() { return {.infer = Infer, .lower = Lower}; }

}  // namespace pixmill
