#include "server/ops/operands.h"

#include <algorithm>
#include <cmath>

#include "server/base/stored_value.h"

namespace pixmill {
namespace {

Shape WithRank(Shape shape, size_t rank) {
  shape.insert(shape.begin(), rank - shape.size(), 1);
  return shape;
}

bool Holds(DataType wide, DataType narrow) {
  return LowestOf(wide) <= LowestOf(narrow) && HighestOf(wide) >= HighestOf(narrow);
}

// Whether `input` takes the type of `other`.
bool Yields(const TensorDesc& input, const TensorDesc& other) {
  if (input.dtype == DataType::kBool) return true;
  return input.rank() == 0 && other.rank() > 0 && other.dtype != DataType::kBool &&
         (IsFloat(other.dtype) || !IsFloat(input.dtype));
}

}  // namespace

StatusOr<Shape> BroadcastShapes(const Shape& a, const Shape& b) {
  const size_t rank = std::max(a.size(), b.size());
  Shape shape = WithRank(a, rank);
  const Shape other = WithRank(b, rank);
  for (size_t axis = 0; axis < rank; ++axis) {
    if (shape[axis] == 1) shape[axis] = other[axis];
    if (other[axis] != 1 && other[axis] != shape[axis]) {
      return BadRequest("inputs: shapes ", ToString(a), " and ", ToString(b), " do not broadcast");
    }
  }
  return shape;
}

View BroadcastTo(const Shape& shape, View view) {
  view.strides.insert(view.strides.begin(), shape.size() - view.shape.size(), 0);
  const Shape own = WithRank(view.shape, shape.size());
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (own[axis] == 1) view.strides[axis] = 0;
  }
  view.shape = shape;
  return view;
}

DataType CommonType(const TensorDesc& a, const TensorDesc& b) {
  if (a.dtype == b.dtype || Yields(b, a)) return a.dtype;
  if (Yields(a, b)) return b.dtype;
  if (IsFloat(a.dtype) || IsFloat(b.dtype)) return DataType::kFloat32;
  for (const DataType dtype : {a.dtype, b.dtype, DataType::kInt16}) {
    if (Holds(dtype, a.dtype) && Holds(dtype, b.dtype)) return dtype;
  }
  return DataType::kInt32;
}

std::optional<ChannelConstants> AsConstants(const Value& value, int rank) {
  const Tensor* tensor = value.sent();
  if (tensor == nullptr || !tensor->host) return std::nullopt;
  const TensorDesc& desc = tensor->desc;
  const Shape shape = WithRank(desc.shape, rank);
  const int64_t count = desc.elements();
  const auto* const axis = std::ranges::find(shape, count);
  if (count == 0 || (count > 1 && axis == shape.end())) return std::nullopt;
  const Quantization quantization = desc.quantization.value_or(Quantization{});
  ChannelConstants constants{.axis = count > 1 ? static_cast<int>(axis - shape.begin()) : -1};
  for (int64_t i = 0; i < count; ++i) {
    const double stored = LoadElement(desc.dtype, tensor->host->data() + i * SizeOf(desc.dtype));
    constants.exact &= FitsFloat32(desc.dtype) || std::abs(stored) <= 0x1p24;
    constants.values.push_back(
        (static_cast<float>(stored) - static_cast<float>(quantization.zero_point)) *
        quantization.scale);
  }
  return constants;
}

}  // namespace pixmill
