#include "server/plan/motion.h"

#include <algorithm>

namespace pixmill {

Matrix3 Compose(const Matrix3& first, const Matrix3& second) {
  Matrix3 both{};
  for (int i = 0; i < 9; ++i) {
    for (int k = 0; k < 3; ++k) both[i] += second[i / 3 * 3 + k] * first[3 * k + i % 3];
  }
  return both;
}

Motion InPlace(const v1::Step& /*step*/, std::span<const Argument> inputs,
               const TensorDesc& output) {
  Shape broadcast;
  for (const Argument& input : inputs) {
    const Shape& shape = input.desc.shape;
    if (shape.size() > broadcast.size()) {
      broadcast.insert(broadcast.begin(), shape.size() - broadcast.size(), 1);
    }
    std::transform(shape.rbegin(), shape.rend(), broadcast.rbegin(), broadcast.rbegin(),
                   [](int64_t own, int64_t others) { return own == 1 ? others : own; });
  }
  // The output may have other channels, or gain an axis for them.
  Motion motion = KeepingAxes(static_cast<int>(broadcast.size()));
  for (int axis = 0; axis < std::ssize(broadcast); ++axis) {
    if (axis >= output.rank() || output.shape[axis] != broadcast[axis]) motion.axes[axis] = {};
  }
  motion.refusal = "takes rows or columns for channels";
  motion.inputs = static_cast<int>(inputs.size());
  return motion;
}

Motion FirstInPlace(const v1::Step& step, std::span<const Argument> inputs,
                    const TensorDesc& output) {
  return InPlace(step, inputs.first(1), output);
}

Motion Packing(const v1::Step& /*step*/, std::span<const Argument> inputs,
               const TensorDesc& /*output*/) {
  Motion motion = MovingImage(inputs[0].desc, kUnmoved);
  motion.kind = Motion::Kind::kPack;
  return motion;
}

Motion Unpacking() {
  return {.kind = Motion::Kind::kUnpack, .refusal = "reads bytes that earlier steps have moved"};
}

Motion Untraceable(const char* refusal) { return {.refusal = refusal}; }

Motion KeepingAxes(int rank) {
  Motion motion;
  for (int axis = 0; axis < rank; ++axis) motion.axes.push_back({axis});
  return motion;
}

Motion Permuting(const Shape& perm) {
  Motion motion;
  motion.axes.resize(perm.size());
  for (int axis = 0; axis < std::ssize(perm); ++axis) motion.axes[perm[axis]].to = axis;
  return motion;
}

Motion Reducing(int rank, unsigned folded, bool keep_axes) {
  Motion motion{.refusal = "reduces rows or columns"};
  for (int axis = 0, to = 0; axis < rank; ++axis) {
    const bool gone = ((folded >> axis) & 1U) != 0;
    motion.axes.push_back({gone ? Motion::Axis::kGone : to});
    if (!gone || keep_axes) ++to;
  }
  return motion;
}

Motion MovingImage(const TensorDesc& image, const Matrix3& matrix, std::optional<v1::Step> replay) {
  Motion motion = KeepingAxes(image.rank());
  motion.kind = Motion::Kind::kImage;
  motion.row_axis = image.rank() == 4 ? 1 : 0;
  motion.matrix = matrix;
  motion.replay = std::move(replay);
  return motion;
}

}  // namespace pixmill
