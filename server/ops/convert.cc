#include "server/ops/checks.h"
#include "server/ops/operators.h"
#include "server/plan/wire_tensor.h"

namespace pixmill {
namespace {

StatusOr<TensorDesc> Infer(const v1::Step& step, std::span<const Argument> inputs,
                           const Limits& /*limits*/) {
  const v1::Convert& convert = step.convert();
  RETURN_IF_ERROR(CheckComputable(inputs[0].desc.dtype));
  TensorDesc output{.shape = inputs[0].desc.shape};
  ASSIGN_OR_RETURN(output.dtype, ParseDataType(convert.dtype()));
  RETURN_IF_ERROR(CheckComputable(output.dtype));
  if (convert.has_quantization()) {
    ASSIGN_OR_RETURN(output.quantization, ParseQuantization(convert.quantization(), output.dtype));
  }
  return output;
}

StatusOr<Value> Lower(const v1::Step& /*step*/, std::span<Value> inputs, const TensorDesc& output,
                      PlanBuilder& builder) {
  Value& value = inputs[0];
  // Also keeps INT32 out of FLOAT32, which cannot hold it.
  if (value.desc() == output) return std::move(value);
  Pointwise steps;
  AppendDequantize(value.desc(), steps.ops);
  AppendRounding(output, steps.ops);
  // A value with no steps is taken to be stored as its own type, so even widening needs one.
  if (steps.empty()) steps.ops.push_back({kPointMultiply, {1}});
  value.Apply(builder, steps, output);
  return std::move(value);
}

}  // namespace

Operator ConvertOperator() { return {.infer = Infer, .lower = Lower}; }

}  // namespace pixmill
