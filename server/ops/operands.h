// What operators on several tensors of any shape know of their inputs.
#pragma once

#include <optional>
#include <vector>

#include "server/plan/operator.h"

namespace pixmill {

inline bool IsReal(const TensorDesc& desc) { return IsFloat(desc.dtype) || desc.quantization; }

// Whether a pixel program's FLOAT32 holds every value of the type.
inline bool FitsFloat32(DataType dtype) { return SizeOf(dtype) < 4 || dtype == DataType::kFloat32; }

// As in NumPy.
StatusOr<Shape> BroadcastShapes(const Shape& a, const Shape& b);
View BroadcastTo(const Shape& shape, View view);

// The type in which two inputs meet, as the contract's Select describes it.
DataType CommonType(const TensorDesc& a, const TensorDesc& b);

// Real values for a pixel program's step.
struct ChannelConstants {
  std::vector<float> values;
  // Of a result with the rank that was asked for, or -1 for one value.
  int axis = -1;
  // Whether no integer among them had to be rounded.
  bool exact = true;
};

// If the value came with the request, and varies along one axis at most.
std::optional<ChannelConstants> AsConstants(const Value& value, int rank);

}  // namespace pixmill
