#include "server/ops/checks.h"
#include "server/ops/combine.h"
#include "server/ops/convert.h"
#include "server/ops/operands.h"
#include "server/ops/operators.h"
#include "server/plan/wire_tensor.h"

namespace pixmill {
namespace {

using Operation = Elementwise::Operation;

std::pair<Operation, const v1::Arithmetic&> OperationOf(const v1::Step& step) {
  if (step.has_add()) return {Operation::kAdd, step.add()};
  if (step.has_subtract()) return {Operation::kSubtract, step.subtract()};
  if (step.has_multiply()) return {Operation::kMultiply, step.multiply()};
  if (step.has_divide()) return {Operation::kDivide, step.divide()};
  if (step.has_minimum()) return {Operation::kMinimum, step.minimum()};
  if (step.has_maximum()) return {Operation::kMaximum, step.maximum()};
  return {Operation::kAbsDiff, step.abs_diff()};
}

StatusOr<DataType> TypeOf(const v1::Step& step, const TensorDesc& a, const TensorDesc& b) {
  const v1::Arithmetic& arithmetic = OperationOf(step).second;
  const DataType common = CommonType(a, b);
  if (step.has_divide()) {
    const bool keeps = IsFloat(common) || arithmetic.has_quantization();
    return ConvertibleType(arithmetic.dtype(), keeps ? common : DataType::kFloat32);
  }
  const auto adapts = [](const TensorDesc& input) {
    return input.rank() == 0 || input.dtype == DataType::kBool;
  };
  if (a.dtype != b.dtype && !adapts(a) && !adapts(b) &&
      arithmetic.dtype() == v1::Tensor::DATA_TYPE_UNSPECIFIED) {
    return BadRequest("dtype is required, since the inputs are ", NameOf(a.dtype), " and ",
                      NameOf(b.dtype));
  }
  return ConvertibleType(arithmetic.dtype(), common);
}

StatusOr<TensorDesc> Infer(const v1::Step& step, std::span<const Argument> inputs,
                           const Limits& /*limits*/) {
  const v1::Arithmetic& arithmetic = OperationOf(step).second;
  const TensorDesc& a = inputs[0].desc;
  const TensorDesc& b = inputs[1].desc;
  RETURN_IF_ERROR(CheckConvertible(a.dtype));
  RETURN_IF_ERROR(CheckConvertible(b.dtype));
  RETURN_IF_ERROR(CheckEnum("overflow", arithmetic.overflow()));
  TensorDesc output;
  ASSIGN_OR_RETURN(output.dtype, TypeOf(step, a, b));
  ASSIGN_OR_RETURN(output.shape, BroadcastShapes(a.shape, b.shape));
  if (arithmetic.has_quantization()) {
    ASSIGN_OR_RETURN(output.quantization,
                     ParseQuantization(arithmetic.quantization(), output.dtype));
  } else if ((a.quantization || b.quantization) && !IsFloat(output.dtype)) {
    return BadRequest("quantization is required for an integer result of quantized inputs");
  }
  if (arithmetic.overflow() == v1::Arithmetic::WRAP) {
    if (step.has_divide()) return BadRequest("overflow WRAP is not for a division");
    if (IsReal(a) || IsReal(b) || IsReal(output) || output.dtype == DataType::kBool) {
      return BadRequest("overflow WRAP is for plain integers, not floats or quantized values");
    }
  }
  return output;
}

StatusOr<Value> Lower(const v1::Step& step, std::span<Value> inputs, const TensorDesc& output,
                      PlanBuilder& builder) {
  const auto [operation, arithmetic] = OperationOf(step);
  return Combine(builder,
                 {.operation = operation, .wrap = arithmetic.overflow() == v1::Arithmetic::WRAP},
                 inputs, output);
}

}  // namespace

Operator AddOperator() {
  return {.reads = Operator::Reads::kNumbers, .infer = Infer, .lower = Lower};
}
Operator SubtractOperator() { return AddOperator(); }
Operator MultiplyOperator() { return AddOperator(); }
Operator AbsDiffOperator() { return AddOperator(); }
Operator DivideOperator() { return AddOperator(); }
Operator MinimumOperator() { return AddOperator(); }
Operator MaximumOperator() { return AddOperator(); }

}  // namespace pixmill
