#pragma once

#include "pixmill/v1/ops.pb.h"
#include "tests/support/op_tester.h"
#include "tests/support/step_draw.h"

namespace pixmill::test {

// A valid graph of up to six steps, named "s0" and so on, which the registered operators draw. One
// is `featured`; it fails if that operator never draws a valid step. An input of zeros may be given
// any values.
StatusOr<Case> RandomGraph(const Pick& pick, const GraphOptions& options,
                           v1::Step::OpCase featured);

}  // namespace pixmill::test
