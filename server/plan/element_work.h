// The work of one element, in the units of server/plan/work.h, where that depends on the device.
#pragma once

#include "server/plan/pointwise.h"

namespace pixmill {

// What each load or store adds. CPU drivers convert FLOAT16 in software.
inline int64_t WorkOfConversion(DataType dtype, const DeviceTraits& traits) {
  return dtype == DataType::kFloat16 && !traits.gpu ? 4 : 0;
}

inline int64_t WorkOfSteps(const Pointwise& pointwise, const DeviceTraits& traits) {
  int64_t work = 0;
  for (const PointOp& op : pointwise.ops) {
    const bool rounds = op.kind == kPointRound || op.kind == kPointHalf;
    work += rounds && !traits.gpu ? 5 : 1;
  }
  return work;
}

}  // namespace pixmill
