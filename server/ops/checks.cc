#include "server/ops/checks.h"

#include <algorithm>
#include <cmath>

#include "server/base/stored_value.h"
#include "server/plan/wire_tensor.h"

namespace pixmill {

Status CheckComputable(DataType dtype) {
  if (dtype == DataType::kInt64 || dtype == DataType::kBool) {
    return BadRequest("dtype ", NameOf(dtype),
                      " is not for this operator; put a Convert before or after it");
  }
  if (dtype != DataType::kFloat64) return OkStatus();
  return BadRequest(
      "dtype FLOAT64 is only for Transpose, Concat, Crop, Slice, Select, Flip and Reshape");
}

StatusOr<DataType> ResultType(int dtype, DataType fallback) {
  if (dtype == v1::Tensor::DATA_TYPE_UNSPECIFIED) return fallback;
  ASSIGN_OR_RETURN(const DataType parsed, ParseDataType(dtype));
  RETURN_IF_ERROR(CheckComputable(parsed));
  return parsed;
}

bool AllFinite(const google::protobuf::RepeatedField<float>& values) {
  return std::ranges::all_of(values, [](float value) { return std::isfinite(value); });
}

Status CheckFraction(const char* field, double value) {
  if (value >= 0 && value <= 1) return OkStatus();
  return BadRequest(field, " must be from 0 to 1, not ", value);
}

Status CheckList(const char* field, const google::protobuf::RepeatedField<int32_t>& list, int count,
                 int lowest) {
  if (!list.empty() && list.size() != count) {
    return BadRequest(field, " has ", list.size(), " values, not ", count);
  }
  for (const int value : list) {
    if (value < lowest) return BadRequest(field, " has ", value, "; the least is ", lowest);
  }
  return OkStatus();
}

Status CheckPerChannel(const char* field, int count, int64_t channels) {
  if (count <= 1 || count == channels) return OkStatus();
  return BadRequest(field, " has ", count, " values; give one, or one for each of ", channels,
                    " channels");
}

StatusOr<std::vector<int64_t>> ReadSizes(const Tensor& tensor, int count, const char* meaning) {
  if (tensor.desc.dtype != DataType::kInt32 || tensor.desc.shape != Shape{count} || !tensor.host) {
    return BadRequest("inputs: the second must be an INT32 ", meaning, ", not ",
                      ToString(tensor.desc));
  }
  std::vector<int64_t> sizes(count);
  for (int i = 0; i < count; ++i) {
    sizes[i] = static_cast<int64_t>(
        LoadElement(DataType::kInt32, tensor.host->data() + i * sizeof(int32_t)));
  }
  return sizes;
}

const Tensor* SizesInput(std::span<const Argument> inputs) {
  return inputs.size() > 1 ? inputs[1].tensor : nullptr;
}

const Tensor* SizesInput(std::span<Value> inputs) {
  return inputs.size() > 1 ? inputs[1].sent() : nullptr;
}

}  // namespace pixmill
