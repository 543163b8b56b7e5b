// An operation on two tensors, element by element: as steps of one's pixel program where that is
// exact, and otherwise by a kernel.
#pragma once

#include "server/plan/elementwise.h"
#include "server/plan/operator.h"

namespace pixmill {

// `work` has its operation, and `wrap` or `outcomes`. The two inputs broadcast to `output`.
Value Combine(PlanBuilder& builder, Elementwise work, std::span<Value> inputs,
              const TensorDesc& output);

}  // namespace pixmill
