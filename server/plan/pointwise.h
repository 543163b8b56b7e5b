// Pointwise steps, as the short lists of FLOAT32 operations that kernels apply before they store.
#pragma once

#include <vector>

#include "kernels/lib/params.h"
#include "server/plan/builder.h"

namespace pixmill {

struct PointOp {
  PointKind kind = kPointAdd;
  // One for all elements, or one per channel.
  std::vector<float> values = {0};
  // kPointRound's range.
  float lowest = 0;
  float highest = 0;
};

struct Pointwise {
  std::vector<PointOp> ops;
  // The axis that per-channel values follow, or -1 if there are none.
  int channel_axis = -1;

  bool empty() const { return ops.empty(); }
  // Keeps the values of `count` channels, from `first` on by `step`.
  void SelectChannels(int64_t first, int64_t count, int step);
};

// From a stored value to the real one.
void AppendDequantize(const TensorDesc& from, std::vector<PointOp>& ops);
// No step rounds to these types, since each kind of step slows every kernel that has steps. So such
// a value is stored before further steps apply to it.
bool IsRoundedByStore(DataType dtype);
// From a real value to what `to` would store, still as a float. `to` is not INT64.
void AppendRounding(const TensorDesc& to, std::vector<PointOp>& ops);

// The table that ApplyPointwise() of kernels/lib/pointwise.h reads.
Operand PointwiseTable(PlanBuilder& builder, const Pointwise& pointwise);

}  // namespace pixmill
