// Checks that several operators' Infer functions share. Each error names the field at fault.
#pragma once

#include <google/protobuf/generated_enum_reflection.h>

#include <vector>

#include "server/plan/operator.h"

namespace pixmill {

using Doubles = google::protobuf::RepeatedField<double>;

// proto3 lets a client send any number as an enum.
template <typename Enum>
Status CheckEnum(const char* field, Enum value) {
  if (google::protobuf::GetEnumDescriptor<Enum>()->FindValueByNumber(value) != nullptr) {
    return OkStatus();
  }
  return BadRequest(field, " ", static_cast<int>(value), " is unknown");
}

// FLOAT64, INT64 and BOOL can be moved, but not computed with.
Status CheckComputable(DataType dtype);
// A `dtype` field for a computed result; `fallback` if it is unset.
StatusOr<DataType> ResultType(int dtype, DataType fallback);

bool AllFinite(const google::protobuf::RepeatedField<float>& values);

Status CheckFraction(const char* field, double value);

// A list that is empty, or has `count` values of at least `lowest`.
Status CheckList(const char* field, const google::protobuf::RepeatedField<int32_t>& list, int count,
                 int lowest);

// None, one, or one per channel.
Status CheckPerChannel(const char* field, int count, int64_t channels);

// The values of an INT32 input that gives sizes; `meaning` is as in "[height, width]".
StatusOr<std::vector<int64_t>> ReadSizes(const Tensor& tensor, int count, const char* meaning);
// The second input's bytes, as Infer and as Lower have them; null if there is no such input.
const Tensor* SizesInput(std::span<const Argument> inputs);
const Tensor* SizesInput(std::span<Value> inputs);

}  // namespace pixmill
