// The host side of kernels/warp.cl, for operators that work out a matrix themselves.
#pragma once

#include "server/ops/image.h"
#include "server/plan/motion.h"

namespace pixmill {

// For both, `matrix` takes the output to the source, with pixel centres on integers.

// `sampling` must last until the value is computed, as a step's fields do.
StatusOr<Value> Warped(PlanBuilder& builder, Value& image, const Matrix3& matrix,
                       const v1::Sampling& sampling, const TensorDesc& output);
Motion WarpMotion(const TensorDesc& image, const Matrix3& matrix, v1::Step replay);

}  // namespace pixmill
