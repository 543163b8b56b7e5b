#include <algorithm>
#include <cmath>

#include "server/ops/image.h"
#include "server/ops/operators.h"
#include "server/ops/stencil.h"

namespace pixmill {
namespace {

// The largest number that divides them all.
double CommonFactor(std::span<const float> numbers) {
  double factor = 0;
  for (const float number : numbers) {
    for (double rest = std::abs(number); rest != 0;) {
      factor = std::exchange(rest, std::fmod(factor, rest));
    }
  }
  return factor;
}

// Makes the stencil separable if a row times a column gives its weights, but for their rounding.
void TakeApart(Stencil& stencil) {
  constexpr double kRounding = 0x1p-21;
  constexpr double kLargestWholeWeight = 1024;
  const std::span<const float> weights = stencil.weights;
  const size_t width = stencil.width;
  const size_t largest =
      std::ranges::max_element(weights, {}, [](float weight) { return std::abs(weight); }) -
      weights.begin();
  if (weights[largest] == 0) return;
  const std::span<const float> row = weights.subspan(largest - largest % width, width);
  // A row of small whole numbers keeps exact sums exact.
  double unit = CommonFactor(row);
  if (std::abs(weights[largest]) > kLargestWholeWeight * unit) unit = weights[largest];

  std::vector<float> factors;
  for (const float weight : row) factors.push_back(static_cast<float>(weight / unit));
  for (size_t i = largest % width; i < weights.size(); i += width) {
    factors.push_back(weights[i] / factors[largest % width]);
  }
  for (size_t i = 0; i < weights.size(); ++i) {
    const double product = double{factors[i % width]} * factors[width + i / width];
    if (std::abs(product - weights[i]) > kRounding * std::abs(weights[i])) return;
  }
  stencil.weights = std::move(factors);
  stencil.separable = true;
}

StatusOr<TensorDesc> Infer(const v1::Step& step, std::span<const Argument> inputs,
                           const Limits& /*limits*/) {
  const v1::Filter2d& filter = step.filter2d();
  TensorDesc output = inputs[0].desc;
  RETURN_IF_ERROR(CheckComputedImage(output));
  RETURN_IF_ERROR(CheckEnum("border", filter.border()));
  const int width = filter.kernel_width();
  if (width < 1 || width % 2 == 0)
    return BadRequest("kernel_width must be odd and positive, not ", width);
  if (filter.kernel_size() % width != 0 || filter.kernel_size() / width % 2 == 0) {
    return BadRequest("kernel has ", filter.kernel_size(), " values, not an odd number of rows of ",
                      width);
  }
  if (!AllFinite(filter.kernel())) {
    return BadRequest("kernel has a value that is not finite");
  }
  ASSIGN_OR_RETURN(output.dtype, ResultType(filter.dtype(), output.dtype));
  if (output.dtype != inputs[0].desc.dtype) output.quantization.reset();
  return output;
}

StatusOr<Value> Lower(const v1::Step& step, std::span<Value> inputs, const TensorDesc& output,
                      PlanBuilder& builder) {
  const v1::Filter2d& filter = step.filter2d();
  Stencil stencil{.width = filter.kernel_width(),
                  .height = filter.kernel_size() / filter.kernel_width(),
                  .weights = {filter.kernel().begin(), filter.kernel().end()},
                  .border = filter.border()};
  // Two launches have a FLOAT32 image between them, which must not make the request too large.
  if (IsOneLaunchIfSeparable(stencil, output) ||
      TensorDesc{DataType::kFloat32, output.shape}.bytes() <= builder.limits().max_tensor_bytes) {
    TakeApart(stencil);
  }
  return ApplyStencil(builder, inputs[0], std::move(stencil), output);
}

}  // namespace

Operator Filter2dOperator() { return {.infer = Infer, .lower = Lower}; }

}  // namespace pixmill
