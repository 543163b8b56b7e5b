// What the references of operators on tensors of any shape share.
#pragma once

#include "tests/support/reference.h"

namespace pixmill::test {

// The message of the step's operator.
template <typename Message>
const Message& FieldsOf(const v1::Step& step) {
  return static_cast<const Message&>(v1::Step::GetReflection()->GetMessage(
      step, v1::Step::descriptor()->FindFieldByNumber(step.op_case())));
}

Shape BroadcastShapeOf(const Inputs& inputs);
// The element that broadcasting puts at `index`.
double BroadcastAt(const Array& input, const Shape& index);
// In which two inputs meet.
DataType MeetingType(const TensorDesc& a, const TensorDesc& b);

// The values at which the type's arithmetic goes wrong, if anywhere.
std::vector<double> EdgesOf(DataType dtype);
// Puts every pairing of the two types' edge values at the start of two arrays.
Inputs WithEdges(Array a, Array b);

// The elements that share each output of a reduction along `axes`, in row-major order.
struct Groups {
  Shape shape;
  std::vector<std::vector<double>> members;
};
Groups GroupsAlong(const Array& input, const std::vector<int>& axes, bool keep_axes);

}  // namespace pixmill::test
