#include <cmath>

#include "server/ops/convert.h"
#include "server/ops/operands.h"
#include "server/ops/operators.h"
#include "server/plan/elementwise.h"

namespace pixmill {
namespace {

double LowOf(const v1::Clamp& clamp) { return clamp.has_low() ? clamp.low() : -INFINITY; }
double HighOf(const v1::Clamp& clamp) { return clamp.has_high() ? clamp.high() : INFINITY; }

// Rounded and saturated.
int64_t WholeBound(double bound, DataType dtype) {
  if (bound >= static_cast<double>(HighestOf(dtype))) return HighestOf(dtype);
  if (bound <= static_cast<double>(LowestOf(dtype))) return LowestOf(dtype);
  return static_cast<int64_t>(std::nearbyint(bound));
}

StatusOr<TensorDesc> Infer(const v1::Step& step, std::span<const Argument> inputs,
                           const Limits& /*limits*/) {
  const v1::Clamp& clamp = step.clamp();
  RETURN_IF_ERROR(CheckConvertible(inputs[0].desc.dtype));
  if (!clamp.has_low() && !clamp.has_high()) return BadRequest("low or high is required");
  if (std::isnan(clamp.low())) return BadRequest("low is not a number");
  if (std::isnan(clamp.high())) return BadRequest("high is not a number");
  if (LowOf(clamp) > HighOf(clamp)) {
    return BadRequest("low ", clamp.low(), " is above high ", clamp.high());
  }
  return inputs[0].desc;
}

StatusOr<Value> Lower(const v1::Step& step, std::span<Value> inputs, const TensorDesc& output,
                      PlanBuilder& builder) {
  Value& value = inputs[0];
  const double low = LowOf(step.clamp());
  const double high = HighOf(step.clamp());
  if (!FitsFloat32(output.dtype)) {
    // The lesser of a value and itself, saturated to the bounds.
    const View& source = value.Strided(builder);
    const View result = builder.NewTensor(output.dtype, output.shape);
    RecordLongElementwise(builder,
                          {.operation = Elementwise::Operation::kMinimum, .a = source, .b = source},
                          WholeBound(low, output.dtype), WholeBound(high, output.dtype), result);
    return Value(output, result);
  }
  const auto bound = [&](double given) {
    return IsReal(output) ? static_cast<float>(given)
                          : static_cast<float>(WholeBound(given, output.dtype));
  };
  PixelProgram program;
  AppendDequantize(output, program);
  program.steps.push_back({kPixelClamp, {0}, bound(low), bound(high)});
  if (IsReal(output)) AppendRounding(output, program);
  value.Apply(builder, program, output);
  return std::move(value);
}

}  // namespace

Operator ClampOperator() { return {.infer = Infer, .lower = Lower}; }

}  // namespace pixmill
