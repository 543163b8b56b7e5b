// A transfer costs a call under the driver's one lock, so neighbours in pinned memory share one.
#pragma once

#include <span>
#include <vector>

#include "server/plan/plan.h"

namespace pixmill {

// A larger tensor takes far longer to cross the bus than to ask for.
inline constexpr int64_t kLargestInRun = 2 << 20;

// Two or more buffers, in the order of their host bytes, which lie in one pinned range.
using TransferRun = std::vector<const Buffer*>;

// Inputs with only their alignment between them, as a pool hands them out.
std::vector<TransferRun> FindUploadRuns(std::span<Plan* const> plans);
// Results of one size whose destinations are evenly spaced, as a ring's are.
std::vector<TransferRun> FindDownloadRuns(std::span<Plan* const> plans);

}  // namespace pixmill
