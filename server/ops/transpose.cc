#include <algorithm>
#include <numeric>

#include "absl/strings/str_join.h"
#include "server/ops/image.h"
#include "server/ops/operators.h"
#include "server/plan/motion.h"

namespace pixmill {
namespace {

StatusOr<Shape> PermOf(const v1::Transpose& transpose, const TensorDesc& input) {
  Shape identity(input.shape.size());
  std::iota(identity.begin(), identity.end(), 0);
  if (transpose.perm().empty()) {
    RETURN_IF_ERROR(Within("with no perm", CheckImage(input)));
    const ImageShape image(input.shape);
    std::swap(identity[image.row_axis], identity[image.column_axis]);
    return identity;
  }
  if (transpose.perm_size() != input.rank() ||
      !std::is_permutation(identity.begin(), identity.end(), transpose.perm().begin())) {
    return BadRequest("perm ", Quote(absl::StrJoin(transpose.perm(), ",")),
                      " must name each axis of ", ToString(input.shape), " once, counting from 0");
  }
  return Shape(transpose.perm().begin(), transpose.perm().end());
}

StatusOr<TensorDesc> Infer(const v1::Step& step, std::span<const Argument> inputs,
                           const Limits& /*limits*/) {
  TensorDesc output = inputs[0].desc;
  ASSIGN_OR_RETURN(const Shape perm, PermOf(step.transpose(), output));
  for (int axis = 0; axis < output.rank(); ++axis) {
    output.shape[axis] = inputs[0].desc.shape[perm[axis]];
  }
  return output;
}

StatusOr<Value> Lower(const v1::Step& step, std::span<Value> inputs, const TensorDesc& /*output*/,
                      PlanBuilder& /*builder*/) {
  ASSIGN_OR_RETURN(const Shape perm, PermOf(step.transpose(), inputs[0].desc()));
  inputs[0].Permute(perm);
  return std::move(inputs[0]);
}

Motion MotionOf(const v1::Step& step, std::span<const Argument> inputs,
                const TensorDesc& /*output*/) {
  if (!step.transpose().perm().empty()) {
    return Permuting(*PermOf(step.transpose(), inputs[0].desc));
  }
  return MovingImage(inputs[0].desc, kSwap);
}

}  // namespace

Operator TransposeOperator() { return {.infer = Infer, .lower = Lower, .motion = MotionOf}; }

}  // namespace pixmill
