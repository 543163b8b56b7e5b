// The host side of kernels/warp_pillow.cl.
#pragma once

#include "server/ops/image.h"

namespace pixmill {

inline bool IsPillows(const v1::Sampling& sampling) {
  return sampling.interpolation() == v1::Sampling::LINEAR_PILLOW ||
         sampling.interpolation() == v1::Sampling::CUBIC_PILLOW;
}

// `matrices` are as kernels/warp.cl reads them: one for all images, or one each.
void RecordPillowWarp(PlanBuilder& builder, const Store& store, const v1::Sampling& sampling,
                      const View& source, const Operand& matrices, bool one_each, bool perspective,
                      const Operand& border_value);

}  // namespace pixmill
