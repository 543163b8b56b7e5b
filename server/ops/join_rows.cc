// It only marks its tensor. ResolveGraph() passes the mark on, and a batch call acts on it.
#include "server/ops/operators.h"

namespace pixmill {
namespace {

StatusOr<TensorDesc> Infer(const v1::Step& /*step*/, std::span<const Argument> inputs,
                           const Limits& /*limits*/) {
  if (inputs[0].desc.rank() == 0) return BadRequest("inputs: a tensor without axes has no rows");
  return inputs[0].desc;
}

StatusOr<Value> Lower(const v1::Step& /*step*/, std::span<Value> inputs,
                      const TensorDesc& /*output*/, PlanBuilder& /*builder*/) {
  return std::move(inputs[0]);
}

}  // namespace

Operator JoinRowsOperator() { return {.infer = Infer, .lower = Lower}; }

}  // namespace pixmill
