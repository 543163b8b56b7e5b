#include "kernels/histogram.cl"
#include "server/ops/operators.h"
#include "server/ops/reduction.h"
#include "server/plan/motion.h"

namespace pixmill {
namespace {

StatusOr<TensorDesc> Infer(const v1::Step& step, std::span<const Argument> inputs,
                           const Limits& /*limits*/) {
  const TensorDesc& input = inputs[0].desc;
  if (input.dtype != DataType::kUint8) {
    return BadRequest("inputs: the levels of a UINT8 are counted, not of ", ToString(input));
  }
  ASSIGN_OR_RETURN(ReducedAxes axes, FindReducedAxes(step.histogram().axes(), false, input.shape));
  if (axes.elements > INT32_MAX) {
    return OverLimit("axes: ", axes.elements, " values are more than an INT32 can count");
  }
  axes.output.push_back(kHistogramBins);
  return TensorDesc{DataType::kInt32, axes.output};
}

StatusOr<Value> Lower(const v1::Step& step, std::span<Value> inputs, const TensorDesc& /*output*/,
                      PlanBuilder& builder) {
  ASSIGN_OR_RETURN(const ReducedAxes axes,
                   FindReducedAxes(step.histogram().axes(), false, inputs[0].desc().shape));
  return CountLevels(builder, inputs[0], axes);
}

Motion MotionOf(const v1::Step& step, std::span<const Argument> inputs,
                const TensorDesc& /*output*/) {
  const TensorDesc& input = inputs[0].desc;
  return Reducing(input.rank(), FindReducedAxes(step.histogram().axes(), false, input.shape)->mask,
                  false);
}

}  // namespace

Operator HistogramOperator() { return {.infer = Infer, .lower = Lower, .motion = MotionOf}; }

}  // namespace pixmill
