#include "server/ops/checks.h"
#include "server/ops/operators.h"
#include "server/ops/reduction.h"

namespace pixmill {
namespace {

StatusOr<TensorDesc> Infer(const v1::Step& step, std::span<const Argument> inputs,
                           const Limits& /*limits*/) {
  RETURN_IF_ERROR(CheckComputable(inputs[0].desc.dtype));
  ASSIGN_OR_RETURN(const ReducedAxes axes, CheckReduction(step.mean(), inputs[0].desc.shape));
  ASSIGN_OR_RETURN(const DataType dtype, ResultType(step.mean().dtype(), DataType::kFloat32));
  return TensorDesc{dtype, axes.output};
}

StatusOr<Value> Lower(const v1::Step& step, std::span<Value> inputs, const TensorDesc& output,
                      PlanBuilder& builder) {
  ASSIGN_OR_RETURN(const ReducedAxes axes, CheckReduction(step.mean(), inputs[0].desc().shape));
  PixelProgram finish{.steps = {{kPixelDivide, {static_cast<float>(axes.elements)}}}};
  AppendDequantize(inputs[0].desc(), finish);
  AppendRounding(output, finish);
  return Reduce(builder, inputs[0], axes, kFoldSum, std::move(finish), output);
}

}  // namespace

Operator MeanOperator() { return {.infer = Infer, .lower = Lower}; }

}  // namespace pixmill
