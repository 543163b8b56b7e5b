#include "server/ops/image.h"
#include "server/ops/operators.h"
#include "server/plan/motion.h"

namespace pixmill {
namespace {

StatusOr<TensorDesc> Infer(const v1::Step& /*step*/, std::span<const Argument> inputs,
                           const Limits& /*limits*/) {
  RETURN_IF_ERROR(CheckImage(inputs[0].desc));
  return inputs[0].desc;
}

StatusOr<Value> Lower(const v1::Step& step, std::span<Value> inputs, const TensorDesc& output,
                      PlanBuilder& /*builder*/) {
  const ImageShape image(output.shape);
  if (step.flip().horizontal()) inputs[0].Flip(image.column_axis);
  if (step.flip().vertical()) inputs[0].Flip(image.row_axis);
  return std::move(inputs[0]);
}

Motion MotionOf(const v1::Step& step, std::span<const Argument> /*inputs*/,
                const TensorDesc& output) {
  const ImageShape image(output.shape);
  Matrix3 matrix = kUnmoved;
  if (step.flip().horizontal()) matrix = Scaling(-1, 1, static_cast<double>(image.width), 0);
  if (step.flip().vertical()) {
    matrix = Compose(matrix, Scaling(1, -1, 0, static_cast<double>(image.height)));
  }
  return MovingImage(output, matrix);
}

}  // namespace

Operator FlipOperator() { return {.infer = Infer, .lower = Lower, .motion = MotionOf}; }

}  // namespace pixmill
