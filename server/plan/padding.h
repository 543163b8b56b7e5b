// The steps by which a batch's items may differ in size: PadTo's `largest`, and JoinRows.
#pragma once

#include "pixmill/v1/ops.pb.h"

namespace pixmill {

// The default message for a step of any other operator.
inline const v1::PadTo& PadToOf(const v1::Step& step) {
  return step.has_pad_mask() ? step.pad_mask() : step.pad_to();
}

// Whether the step's result is joined if its first input is.
inline bool PassesJoinOn(const v1::Step& step) {
  return !step.has_shape_of() && !step.has_encode();
}

}  // namespace pixmill
