// It only passes its input on. The planner has made that of tiles: see plan/planner_tiles.cc.
#include "server/ops/image.h"
#include "server/ops/operators.h"
#include "server/plan/motion.h"

namespace pixmill {
namespace {

StatusOr<TensorDesc> Infer(const v1::Step& step, std::span<const Argument> inputs,
                           const Limits& /*limits*/) {
  const v1::InTiles& tiles = step.in_tiles();
  for (const auto& [field, value] : {std::pair{"overlap", tiles.overlap()},
                                     {"multiple", tiles.multiple()},
                                     {"size", tiles.size()}}) {
    if (value < 0) return BadRequest(field, " must be at least 0, not ", value);
  }
  RETURN_IF_ERROR(CheckImage(inputs[0].desc));
  RETURN_IF_ERROR(CheckImage(inputs[1].desc));
  if (inputs[0].desc.rank() == inputs[1].desc.rank()) return inputs[0].desc;
  return BadRequest("inputs: the result is ", ToString(inputs[0].desc.shape), " and its source ",
                    ToString(inputs[1].desc.shape), "; they need equally many axes");
}

StatusOr<Value> Lower(const v1::Step& /*step*/, std::span<Value> inputs,
                      const TensorDesc& /*output*/, PlanBuilder& /*builder*/) {
  return std::move(inputs[0]);
}

}  // namespace

Operator InTilesOperator() { return {.infer = Infer, .lower = Lower, .motion = FirstInPlace}; }

}  // namespace pixmill
