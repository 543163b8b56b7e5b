#include "server/ops/operators.h"
#include "server/ops/windows.h"
#include "server/plan/motion.h"

namespace pixmill {
namespace {

StatusOr<TensorDesc> Infer(const v1::Step& step, std::span<const Argument> inputs,
                           const Limits& /*limits*/) {
  const TensorDesc& input = inputs[0].desc;
  RETURN_IF_ERROR(CheckFeatureMaps(input));
  const ImageShape image(input.shape);
  const int64_t block = step.depth_to_space().block();
  if (block < 1 || image.channels % (block * block) != 0) {
    return BadRequest("block ", block, " must be at least 1, and its square must divide the ",
                      image.channels, " channels");
  }
  RETURN_IF_ERROR(CheckSides(image.width * block, image.height * block));
  TensorDesc output = WithSize(input, image.width * block, image.height * block);
  if (image.channel_axis >= 0) output.shape.back() /= block * block;
  return output;
}

StatusOr<Value> Lower(const v1::Step& step, std::span<Value> inputs, const TensorDesc& output,
                      PlanBuilder& builder) {
  const int64_t block = step.depth_to_space().block();
  if (block == 1) return std::move(inputs[0]);
  const bool planar = step.depth_to_space().planar();
  const auto along = [block](int64_t channels_apart) {
    return WindowAxis{[=](int64_t index) {
      return TapWindow{.first = index / block, .channel = index % block * channels_apart};
    }};
  };
  const int64_t across = planar ? 1 : output.shape.back();
  return FoldWindows(builder, inputs[0],
                     {.rows = along(block * across),
                      .columns = along(across),
                      .channel_step = planar ? block * block : 1},
                     output);
}

Motion MotionOf(const v1::Step& step, std::span<const Argument> inputs,
                const TensorDesc& /*output*/) {
  const double block = step.depth_to_space().block();
  return MovingImage(inputs[0].desc, Scaling(block, block, 0, 0));
}

}  // namespace

Operator DepthToSpaceOperator() { return {.infer = Infer, .lower = Lower, .motion = MotionOf}; }

}  // namespace pixmill
