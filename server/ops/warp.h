// The host side of kernels/warp.cl, for operators that work out a matrix themselves.
#pragma once

#include "server/ops/image.h"
#include "server/plan/motion.h"

namespace pixmill {

// For both, `matrix` takes the output to the source, with pixel centres on integers.

StatusOr<Value> Warped(PlanBuilder& builder, Value& image, const Matrix3& matrix,
                       const v1::Sampling& sampling, const TensorDesc& output);
Motion WarpMotion(const TensorDesc& image, const Matrix3& matrix, v1::Step replay);

struct WarpCanvas {
  // From the canvas to the source.
  Matrix3 matrix = kUnmoved;
  int64_t width = 0;
  int64_t height = 0;
};
// A canvas with the whole image at its centre, of the size that Pillow's rotate gives. Here, and in
// the result, (0, 0) is the first pixel's corner.
StatusOr<WarpCanvas> Expanded(const Matrix3& matrix, const ImageShape& image);

}  // namespace pixmill
