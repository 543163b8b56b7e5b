#include "tests/support/reference_tensor.h"

#include <algorithm>

namespace pixmill::test {

Shape BroadcastShapeOf(const Inputs& inputs) {
  Shape shape;
  for (const Array& input : inputs) {
    const Shape& own = input.desc.shape;
    while (shape.size() < own.size()) shape.insert(shape.begin(), 1);
    for (size_t back = 0; back < own.size(); ++back) {
      if (own.rbegin()[back] != 1) shape.rbegin()[back] = own.rbegin()[back];
    }
  }
  return shape;
}

double BroadcastAt(const Array& input, const Shape& index) {
  Shape own(index.end() - input.desc.rank(), index.end());
  for (size_t axis = 0; axis < own.size(); ++axis) own[axis] %= input.desc.shape[axis];
  return input.At(own);
}

DataType MeetingType(const TensorDesc& a, const TensorDesc& b) {
  if (a.dtype == b.dtype || b.dtype == kBool) return a.dtype;
  if (a.dtype == kBool) return b.dtype;
  if ((a.rank() == 0) != (b.rank() == 0)) {
    const DataType tensor = (a.rank() == 0 ? b : a).dtype;
    if (IsFloat(tensor) || !IsFloat((a.rank() == 0 ? a : b).dtype)) return tensor;
  }
  if (IsFloat(a.dtype) || IsFloat(b.dtype)) return kF32;
  for (const DataType dtype : {kU16, kI16, kI32}) {
    if (LowestOf(dtype) <= std::min(LowestOf(a.dtype), LowestOf(b.dtype)) &&
        HighestOf(dtype) >= std::max(HighestOf(a.dtype), HighestOf(b.dtype))) {
      return dtype;
    }
  }
  return kI64;
}

std::vector<double> EdgesOf(DataType dtype) {
  if (IsFloat(dtype)) {
    return {0, -0.0, 0.5, -1.5, 2.5, 255.5, -65504, 0x1p31, 3e9, kInfinity, -kInfinity, kNan};
  }
  const double lowest = std::max<double>(LowestOf(dtype), -0x1p52);
  const double highest = std::min<double>(HighestOf(dtype), 0x1p52);
  return {lowest, lowest + 1, -1, 0, 1, 2, 3, highest - 1, highest};
}

Inputs WithEdges(Array a, Array b) {
  size_t i = 0;
  for (const double x : EdgesOf(a.desc.dtype)) {
    for (const double y : EdgesOf(b.desc.dtype)) {
      a.values.at(i) = Stored(a.desc.dtype, x);
      b.values.at(i++) = Stored(b.desc.dtype, y);
    }
  }
  return {std::move(a), std::move(b)};
}

Groups GroupsAlong(const Array& input, const std::vector<int>& axes, bool keep_axes) {
  const int rank = input.desc.rank();
  std::vector<bool> reduced(rank, axes.empty());
  for (const int axis : axes) reduced[(axis + rank) % rank] = true;
  Groups groups;
  for (int axis = 0; axis < rank; ++axis) {
    if (!reduced[axis] || keep_axes)
      groups.shape.push_back(reduced[axis] ? 1 : input.desc.shape[axis]);
  }
  groups.members.resize(ElementCount(groups.shape));
  Generate(input.desc, [&](const Shape& index) {
    int64_t group = 0;
    for (int axis = 0; axis < rank; ++axis) {
      if (!reduced[axis]) group = group * input.desc.shape[axis] + index[axis];
    }
    return groups.members[group].emplace_back(input.At(index));
  });
  return groups;
}

}  // namespace pixmill::test
