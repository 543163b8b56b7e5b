// The memory planner.
#pragma once

#include "server/plan/plan.h"

namespace pixmill {

// The room that a tensor of this size takes on a device.
int64_t PaddedSize(int64_t bytes);

// Decides where each buffer lives and which cross the bus. Buffers whose lifetimes do not overlap
// share workspace.
void PlaceBuffers(Plan& plan);

}  // namespace pixmill
