// The host side of kernels/concat.cl: copies tensors into their parts of a larger one.
#pragma once

#include <vector>

#include "server/plan/axes.h"

namespace pixmill {

struct CopiedPiece {
  View input;
  // Its part of the output.
  View output;
  Requantization requantization{};
};

// One launch. It is fast where the pieces have long contiguous runs.
void RecordRuns(PlanBuilder& builder, const std::vector<CopiedPiece>& pieces, bool requantize);

}  // namespace pixmill
