// From the arguments of Graph's methods to the fields of a step.
#pragma once

#include <vector>

#include "google/protobuf/repeated_field.h"
#include "pixmill/client/arguments.h"

namespace pixmill::client::internal {

template <typename T>
void Append(const std::vector<T>& values, google::protobuf::RepeatedField<T>& field) {
  field.Add(values.begin(), values.end());
}

inline void Append(const Matrix& matrix, google::protobuf::RepeatedField<double>& field) {
  Append(matrix.values, field);
}

// {1} becomes {1, 1}, and {1, 2} becomes {1, 2, 1, 2} for a length of 4.
template <typename T>
void RepeatUpTo(int length, google::protobuf::RepeatedField<T>& values) {
  const int given = values.size();
  if (given == 0 || length % given != 0) return;
  values.Resize(length, {});
  for (int i = given; i < length; ++i) values[i] = values[i - given];
}

inline v1::Quantization MessageOf(const Quantization& quantization) {
  v1::Quantization message;
  message.set_scale(quantization.scale);
  message.set_zero_point(quantization.zero_point);
  return message;
}

}  // namespace pixmill::client::internal
