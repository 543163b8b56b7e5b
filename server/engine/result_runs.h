// A transfer costs a call under the driver's one lock. Results that go to evenly spaced spans of
// one region, such as a ring's, can share one.
#pragma once

#include <span>
#include <vector>

#include "server/plan/plan.h"

namespace pixmill {

// Two or more buffers of one size, whose destinations follow each other `stride` bytes apart.
struct ResultRun {
  std::vector<const Buffer*> buffers;
  int64_t stride = 0;
};

std::vector<ResultRun> FindResultRuns(std::span<Plan* const> plans);

}  // namespace pixmill
