// What one step does to the places of pixels. (0, 0) is the first pixel's corner.
#pragma once

#include <array>
#include <optional>
#include <span>

#include "absl/container/inlined_vector.h"
#include "server/plan/operator.h"

namespace pixmill {

// Row-major. It takes (x, y, 1) to a multiple of the new (x, y, 1).
using Matrix3 = std::array<double, 9>;

constexpr Matrix3 Scaling(double scale_x, double scale_y, double offset_x, double offset_y) {
  return {scale_x, 0, offset_x, 0, scale_y, offset_y, 0, 0, 1};
}
constexpr Matrix3 Shift(double x, double y) { return Scaling(1, 1, x, y); }
inline constexpr Matrix3 kUnmoved = Shift(0, 0);
inline constexpr Matrix3 kSwap = {0, 1, 0, 1, 0, 0, 0, 0, 1};
// `first`, and then `second`.
Matrix3 Compose(const Matrix3& first, const Matrix3& second);

struct Motion {
  enum class Kind {
    kAxes,     // It treats all axes alike.
    kImage,    // It moves an image's pixels by `matrix`.
    kReshape,  // As kAxes, but it may also make an image of what was none.
    kPack,     // It turns an image into a file or into planes of YUV.
    kUnpack,   // The reverse.
  };
  // A place on an input's axis comes to `place * scale + offset` on the output's axis `to`.
  struct Axis {
    static constexpr int kGone = -1;

    int to = kGone;
    double scale = 1;
    double offset = 0;
  };

  Kind kind = Kind::kAxes;
  // Inputs of a lower rank have the last of these, as in broadcasting.
  absl::InlinedVector<Axis, 4> axes;
  // Why there is no placement if rows or columns are gone. It follows the step's name.
  const char* refusal = "does not say where it puts pixels";
  // How many of the inputs, from the first on, show in the output.
  int inputs = 1;
  // The axis that the step takes for its input's rows, with the columns next. -1 if it cannot tell.
  int row_axis = -1;
  Matrix3 matrix = kUnmoved;
  // What a mask takes in the step's place, if `matrix` does not say all. It has one input.
  std::optional<v1::Step> replay;
};

// These three are an Operator::motion. Each pixel stays where it is, with the inputs broadcast.
Motion InPlace(const v1::Step& step, std::span<const Argument> inputs, const TensorDesc& output);
// Likewise, but the other inputs are only laid over the first.
Motion FirstInPlace(const v1::Step& step, std::span<const Argument> inputs,
                    const TensorDesc& output);
Motion Packing(const v1::Step& step, std::span<const Argument> inputs, const TensorDesc& output);

Motion Unpacking();
Motion Untraceable(const char* refusal);
// Each axis stays as it is.
Motion KeepingAxes(int rank);
// Output axis i is input axis perm[i].
Motion Permuting(const Shape& perm);
// `folded` is a bit mask of axes.
Motion Reducing(int rank, unsigned folded, bool keep_axes);
// Of an [H,W], [H,W,C] or [N,H,W,C] image.
Motion MovingImage(const TensorDesc& image, const Matrix3& matrix,
                   std::optional<v1::Step> replay = std::nullopt);

}  // namespace pixmill
