// The registry, which is generated from ops.proto. For each field of Step's oneof, such as
// `convert_color`, a file of this folder defines `Operator ConvertColorOperator()`. The registry
// adds how many inputs it takes, and what its @image and @in_place say.
#pragma once

#include "server/plan/operator.h"

namespace pixmill {

Operators AllOperators();

}  // namespace pixmill
