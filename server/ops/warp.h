// The host side of kernels/warp.cl, for operators that work out a matrix themselves.
#pragma once

#include <array>

#include "server/ops/image.h"

namespace pixmill {

// Row-major, from the output to the source, with pixel centres on integers.
using WarpMatrix = std::array<double, 9>;

// `sampling` must last until the value is computed, as a step's fields do.
StatusOr<Value> Warped(PlanBuilder& builder, Value& image, const WarpMatrix& matrix,
                       const v1::Sampling& sampling, const TensorDesc& output);

}  // namespace pixmill
