#include <cmath>

#include "server/ops/convert.h"
#include "server/ops/feature_maps.h"
#include "server/ops/operators.h"

namespace pixmill {
namespace {

using Activation = v1::Activation;

StatusOr<TensorDesc> Infer(const v1::Step& step, std::span<const Argument> inputs,
                           const Limits& /*limits*/) {
  const Activation& activation = step.activation();
  const Activation::Function function = activation.function();
  const TensorDesc& input = inputs[0].desc;
  RETURN_IF_ERROR(CheckComputable(input.dtype));
  RETURN_IF_ERROR(CheckEnum("function", function));
  if (function == Activation::FUNCTION_UNSPECIFIED) return BadRequest("function is required");
  if (!activation.slope().empty() && function != Activation::LEAKY_RELU &&
      function != Activation::HARD_SIGMOID) {
    return BadRequest("slope is only for LEAKY_RELU and HARD_SIGMOID");
  }
  if (activation.has_offset() && function != Activation::HARD_SIGMOID) {
    return BadRequest("offset is only for HARD_SIGMOID");
  }
  RETURN_IF_ERROR(
      CheckPerChannel("slope", activation.slope_size(), input.rank() > 0 ? input.shape.back() : 1));
  if (!AllFinite(activation.slope()) || !std::isfinite(activation.offset())) {
    return BadRequest("slope and offset must be finite");
  }
  return InFloats(input);
}

std::vector<PixelStep> StepsOf(const Activation& activation) {
  const auto slopes = [&](float usual) {
    const auto& given = activation.slope();
    return given.empty() ? std::vector{usual} : std::vector<float>(given.begin(), given.end());
  };
  switch (activation.function()) {
    case Activation::RELU:
      return {{kPixelClamp, {0}, 0, INFINITY}};
    case Activation::LEAKY_RELU:
      return {{kPixelLeak, slopes(0.01F)}};
    case Activation::SIGMOID:
      return {{kPixelSigmoid}};
    case Activation::TANH:
      return {{kPixelTanh}};
    case Activation::SILU:
      return {{kPixelSilu}};
    case Activation::HARD_SIGMOID:
      return {{kPixelMultiply, slopes(1.0F / 6)},
              {kPixelAdd, {activation.has_offset() ? activation.offset() : 0.5F}},
              {kPixelClamp, {0}, 0, 1}};
    default:  // Infer() lets no other through.
      return {{kPixelHardSwish}};
  }
}

StatusOr<Value> Lower(const v1::Step& step, std::span<Value> inputs, const TensorDesc& output,
                      PlanBuilder& builder) {
  Value value = ConvertValue(builder, std::move(inputs[0]), output);
  PixelProgram program{StepsOf(step.activation()),
                       step.activation().slope_size() > 1 ? output.rank() - 1 : -1};
  AppendRounding(output, program);
  value.Apply(builder, program, output);
  return value;
}

}  // namespace

Operator ActivationOperator() { return {.infer = Infer, .lower = Lower}; }

}  // namespace pixmill
