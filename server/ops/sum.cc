#include "server/ops/convert.h"
#include "server/ops/operands.h"
#include "server/ops/operators.h"
#include "server/ops/reduction.h"
#include "server/plan/motion.h"

namespace pixmill {
namespace {

const v1::Reduction& ReductionOf(const v1::Step& step) {
  return step.has_sum() ? step.sum() : step.mean();
}

StatusOr<ReducedAxes> SummedAxes(const v1::Step& step, const Shape& shape) {
  const v1::Reduction& reduction = ReductionOf(step);
  return FindReducedAxes(reduction.axes(), reduction.keep_axes(), shape, step.has_sum());
}

DataType UsualType(const v1::Step& step, const TensorDesc& input) {
  return step.has_sum() && !IsReal(input) ? DataType::kInt64 : DataType::kFloat32;
}

StatusOr<TensorDesc> Infer(const v1::Step& step, std::span<const Argument> inputs,
                           const Limits& /*limits*/) {
  const TensorDesc& input = inputs[0].desc;
  RETURN_IF_ERROR(CheckConvertible(input.dtype));
  ASSIGN_OR_RETURN(const ReducedAxes axes, SummedAxes(step, input.shape));
  ASSIGN_OR_RETURN(const DataType dtype,
                   ConvertibleType(ReductionOf(step).dtype(), UsualType(step, input)));
  return TensorDesc{dtype, axes.output};
}

StatusOr<Value> Lower(const v1::Step& step, std::span<Value> inputs, const TensorDesc& output,
                      PlanBuilder& builder) {
  Value& value = inputs[0];
  ASSIGN_OR_RETURN(const ReducedAxes axes, SummedAxes(step, value.desc().shape));
  // Taking the zero points off a rounded sum would cancel its digits, and a mean must not wrap.
  if (step.has_sum() ? value.desc().quantization.has_value()
                     : value.desc().dtype == DataType::kInt64) {
    value = AsFloat32(builder, std::move(value));
  }
  PixelProgram finish;
  if (step.has_mean()) finish.steps.push_back({kPixelDivide, {static_cast<float>(axes.elements)}});
  AppendDequantize(value.desc(), finish);
  const TensorDesc total{IsFloat(output.dtype) ? DataType::kFloat32 : UsualType(step, value.desc()),
                         output.shape};
  return ConvertValue(builder, Reduce(builder, value, axes, kFoldSum, finish, total), output);
}

Motion MotionOf(const v1::Step& step, std::span<const Argument> inputs,
                const TensorDesc& /*output*/) {
  const TensorDesc& input = inputs[0].desc;
  return Reducing(input.rank(), SummedAxes(step, input.shape)->mask, ReductionOf(step).keep_axes());
}

}  // namespace

Operator SumOperator() { return {.infer = Infer, .lower = Lower, .motion = MotionOf}; }
Operator MeanOperator() { return SumOperator(); }

}  // namespace pixmill
