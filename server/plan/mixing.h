#pragma once

#include "pixmill/v1/ops.pb.h"

namespace pixmill {

// Whether the step pairs the rows of a batch, and so cannot run on one item alone.
inline bool MixesRows(const v1::Step& step) { return step.has_mix_up() || step.has_cut_mix(); }

}  // namespace pixmill
