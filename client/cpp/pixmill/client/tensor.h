// Helpers for the contract's Tensor message.
#pragma once

#include <cstddef>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "pixmill/v1/tensor.pb.h"

namespace pixmill::client {

// Names a tensor that the daemon holds.
struct Handle {
  std::string id;
};

// A handle that is released, without blocking, when its last copy goes. Keep one until the
// requests that use it are answered.
using OwnedHandle = std::shared_ptr<const Handle>;

// An image file's bytes, as a Decode step takes them.
v1::Tensor FileTensor(std::string bytes);

// 0 for a type that this client does not know.
size_t ElementBytes(v1::Tensor::DataType dtype);

// The length of `data` that the tensor's type and shape call for.
absl::StatusOr<size_t> DenseBytes(const v1::Tensor& tensor);

// OK when the tensor's own `data` holds all of its elements, densely.
absl::Status CheckDense(const v1::Tensor& tensor);

}  // namespace pixmill::client
