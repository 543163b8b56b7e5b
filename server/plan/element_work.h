// The work of one element, in the units of server/plan/work.h, where that depends on the device.
#pragma once

#include <cfloat>

#include "server/plan/pixel_program.h"

namespace pixmill {

inline constexpr int64_t kCacheLineBytes = 64;

// For one of several weights that add up to 1. Intel's CPUs take many times as long to multiply by
// a subnormal FLOAT32.
inline double WithoutSubnormal(double weight) { return weight < FLT_MIN ? 0 : weight; }

// What each load or store adds. CPU drivers convert FLOAT16 in software.
inline int64_t WorkOfConversion(DataType dtype, const DeviceTraits& traits) {
  return dtype == DataType::kFloat16 && !traits.gpu ? 4 : 0;
}

inline int64_t WorkOfStep(PixelOp op, const DeviceTraits& traits) {
  if (op == kPixelPower || op == kPixelCurve) return traits.gpu ? 16 : 64;
  if (op >= kPixelSigmoid && op <= kPixelSilu) return traits.gpu ? 8 : 48;
  if (op > kPixelPick) return traits.gpu ? 8 : 16;
  if (op == kPixelPosterize) return traits.gpu ? 3 : 10;
  if (op == kPixelRound || op == kPixelHalf) return traits.gpu ? 1 : 5;
  return op >= kPixelSelect ? 3 : 1;
}

inline int64_t WorkOfSteps(const PixelProgram& program, const DeviceTraits& traits) {
  int64_t work = 0;
  for (const PixelStep& step : program.steps) work += WorkOfStep(step.op, traits);
  if (program.tensor) {
    // Finding an element, and a load that may miss the cache.
    work += 2 * std::ssize(program.tensor->view.shape) + (program.tensor->view.IsDense() ? 2 : 16) +
            WorkOfConversion(program.tensor->view.dtype, traits);
  }
  return work;
}

}  // namespace pixmill
