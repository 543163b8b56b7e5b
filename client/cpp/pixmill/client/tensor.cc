#include "pixmill/client/tensor.h"

#include <cstdint>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace pixmill::client {
namespace {

std::string ShapeText(const v1::Tensor& tensor) {
  return absl::StrCat("[", absl::StrJoin(tensor.shape(), ","), "]");
}

}  // namespace

v1::Tensor FileTensor(std::string bytes) {
  v1::Tensor tensor;
  tensor.set_dtype(v1::Tensor::UINT8);
  tensor.add_shape(static_cast<int64_t>(bytes.size()));
  tensor.set_data(std::move(bytes));
  return tensor;
}

size_t ElementBytes(v1::Tensor::DataType dtype) {
  switch (dtype) {
    case v1::Tensor::UINT8:
    case v1::Tensor::INT8:
    case v1::Tensor::BOOL:
      return 1;
    case v1::Tensor::UINT16:
    case v1::Tensor::INT16:
    case v1::Tensor::FLOAT16:
    case v1::Tensor::BFLOAT16:
      return 2;
    case v1::Tensor::INT32:
    case v1::Tensor::FLOAT32:
      return 4;
    case v1::Tensor::INT64:
    case v1::Tensor::FLOAT64:
      return 8;
    default:
      return 0;
  }
}

absl::StatusOr<size_t> DenseBytes(const v1::Tensor& tensor) {
  auto bytes = static_cast<int64_t>(ElementBytes(tensor.dtype()));
  if (bytes == 0) {
    return absl::InvalidArgumentError(absl::StrCat("dtype ", tensor.dtype(), " is not a type"));
  }
  for (const int64_t size : tensor.shape()) {
    if (size < 0 || __builtin_mul_overflow(bytes, size, &bytes)) {
      return absl::InvalidArgumentError(
          absl::StrCat("shape ", ShapeText(tensor), " is negative or too large"));
    }
  }
  return static_cast<size_t>(bytes);
}

absl::Status CheckDense(const v1::Tensor& tensor) {
  if (tensor.has_handle() || tensor.has_shared()) {
    return absl::InvalidArgumentError("the tensor's bytes are behind a handle or in shared memory");
  }
  if (!tensor.strides().empty()) return absl::InvalidArgumentError("the tensor has strides");
  const auto bytes = DenseBytes(tensor);
  if (!bytes.ok()) return bytes.status();
  if (*bytes != tensor.data().size()) {
    return absl::InvalidArgumentError(
        absl::StrCat(v1::Tensor::DataType_Name(tensor.dtype()), " ", ShapeText(tensor), " takes ",
                     *bytes, " bytes of data, but there are ", tensor.data().size()));
  }
  return absl::OkStatus();
}

}  // namespace pixmill::client
