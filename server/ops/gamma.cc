#include <algorithm>
#include <cfloat>
#include <cmath>

#include "server/ops/checks.h"
#include "server/ops/operators.h"

namespace pixmill {
namespace {

double GainOf(const v1::Gamma& gamma) { return gamma.has_gain() ? gamma.gain() : 1; }

double WhiteOf(const TensorDesc& desc) {
  return IsFloat(desc.dtype) || desc.quantization ? 1 : static_cast<double>(HighestOf(desc.dtype));
}

StatusOr<TensorDesc> Infer(const v1::Step& step, std::span<const Argument> inputs,
                           const Limits& /*limits*/) {
  const v1::Gamma& gamma = step.gamma();
  RETURN_IF_ERROR(CheckComputable(inputs[0].desc.dtype));
  if (!(gamma.gamma() >= FLT_MIN && gamma.gamma() <= FLT_MAX)) {
    return BadRequest("gamma must be above 0, and fit FLOAT32, not ", gamma.gamma());
  }
  if (!(std::abs(GainOf(gamma) * WhiteOf(inputs[0].desc)) <= FLT_MAX)) {
    return BadRequest("gain ", GainOf(gamma), " does not fit FLOAT32");
  }
  return inputs[0].desc;
}

StatusOr<Value> Lower(const v1::Step& step, std::span<Value> inputs, const TensorDesc& output,
                      PlanBuilder& builder) {
  const double exponent = step.gamma().gamma();
  const double white = WhiteOf(output);
  const double factor = white * GainOf(step.gamma());
  PixelProgram program;
  if (output.dtype == DataType::kUint8 && !output.quantization) {
    std::vector<float> levels(256);
    for (size_t level = 0; level < levels.size(); ++level) {
      const double exact = factor * std::pow(static_cast<double>(level) / white, exponent);
      levels[level] = static_cast<float>(std::clamp(std::nearbyint(exact), 0.0, white));
    }
    program.steps.push_back(LookUpStep(std::move(levels)));
  } else {
    AppendDequantize(output, program);
    program.steps.push_back({kPixelMax, {0}});
    program.steps.push_back({kPixelDivide, {static_cast<float>(white)}});
    program.steps.push_back({kPixelPower, {static_cast<float>(exponent)}});
    program.steps.push_back({kPixelMultiply, {static_cast<float>(factor)}});
    AppendRounding(output, program);
  }
  inputs[0].Apply(builder, program, output);
  return std::move(inputs[0]);
}

}  // namespace

Operator GammaOperator() { return {.infer = Infer, .lower = Lower}; }

}  // namespace pixmill
