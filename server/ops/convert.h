// Convert, for the operators that take every type that it takes.
#pragma once

#include "server/plan/operator.h"

namespace pixmill {

// As CheckComputable() and ResultType(), but INT64 and BOOL pass too.
Status CheckConvertible(DataType dtype);
StatusOr<DataType> ConvertibleType(int dtype, DataType fallback);

Value ConvertValue(PlanBuilder& builder, Value value, const TensorDesc& output);
// The real values.
Value AsFloat32(PlanBuilder& builder, Value value);

}  // namespace pixmill
