// Tensor descriptions to and from the contract's messages, with every field checked.
#pragma once

#include "pixmill/v1/tensor.pb.h"
#include "server/base/limits.h"
#include "server/base/status.h"
#include "server/plan/plan.h"

namespace pixmill {

StatusOr<DataType> ParseDataType(int dtype);
StatusOr<Quantization> ParseQuantization(const v1::Quantization& message, DataType dtype);
// Fails when the tensor is over max-tensor-bytes, or would be without its empty axes.
Status CheckSize(const TensorDesc& desc, const Limits& limits);
StatusOr<TensorDesc> ParseDesc(const v1::Tensor& message, const Limits& limits);
// The tensor that `message` describes over `data`, with its strides if it has any.
StatusOr<Tensor> ParseTensor(const v1::Tensor& message, const HostBytes& data,
                             const Limits& limits);

void Describe(const TensorDesc& desc, v1::Tensor& message);

}  // namespace pixmill
