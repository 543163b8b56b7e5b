#pragma once

#include "server/ops/composition.h"

namespace pixmill {

// The image within `output`. `padding` gives its corner, the border and the fill.
Value Padded(PlanBuilder& builder, Value image, Padding padding, const TensorDesc& output);

}  // namespace pixmill
