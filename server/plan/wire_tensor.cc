#include "server/plan/wire_tensor.h"

#include <algorithm>
#include <cmath>

#include "server/base/checked.h"

namespace pixmill {
namespace {

// The gap between two rows of single bytes. A YUV frame has chroma in it, even after its last row.
int64_t RowPadding(const TensorDesc& desc, const Shape& strides) {
  const int row = desc.rank() == 4 ? 1 : 0;
  if (desc.dtype != DataType::kUint8 || desc.rank() < 2 || strides[row + 1] != 1) return 0;
  const bool plane = desc.rank() == 2 || (desc.rank() <= 4 && desc.shape.back() == 1);
  return plane ? std::max<int64_t>(strides[row] - desc.shape[row + 1], 0) : 0;
}

}  // namespace

StatusOr<DataType> ParseDataType(int dtype) {
  if (dtype == v1::Tensor::DATA_TYPE_UNSPECIFIED) return BadRequest("dtype is required");
  if (!v1::Tensor::DataType_IsValid(dtype)) return BadRequest("dtype ", dtype, " is unknown");
  return static_cast<DataType>(dtype);
}

StatusOr<Quantization> ParseQuantization(const v1::Quantization& message, DataType dtype) {
  if (dtype != DataType::kUint8 && dtype != DataType::kInt8) {
    return BadRequest("quantization is for UINT8 and INT8, not ", NameOf(dtype));
  }
  if (!std::isfinite(message.scale()) || message.scale() <= 0) {
    return BadRequest("quantization.scale must be positive and finite, not ", message.scale());
  }
  if (message.zero_point() < LowestOf(dtype) || message.zero_point() > HighestOf(dtype)) {
    return BadRequest("quantization.zero_point ", message.zero_point(), " does not fit ",
                      NameOf(dtype));
  }
  return Quantization{message.scale(), message.zero_point()};
}

Status CheckSize(const TensorDesc& desc, const Limits& limits) {
  // Counting an empty axis as 1 keeps strides within range too.
  TensorDesc filled = desc;
  for (int64_t& size : filled.shape) size = std::max<int64_t>(size, 1);
  if (filled.bytes() <= limits.max_tensor_bytes) return OkStatus();
  return OverLimit("shape: ", ToString(desc), " is over max-tensor-bytes (",
                   limits.max_tensor_bytes, ")");
}

StatusOr<TensorDesc> ParseDesc(const v1::Tensor& message, const Limits& limits) {
  TensorDesc desc;
  ASSIGN_OR_RETURN(desc.dtype, ParseDataType(message.dtype()));
  if (message.shape_size() > kMaxRank) {
    return BadRequest("shape has ", message.shape_size(), " axes; the most is ", kMaxRank);
  }
  desc.shape.assign(message.shape().begin(), message.shape().end());
  if (std::ranges::any_of(desc.shape, [](int64_t size) { return size < 0; })) {
    return BadRequest("shape ", ToString(desc.shape), " has a negative size");
  }
  if (message.has_quantization()) {
    ASSIGN_OR_RETURN(desc.quantization, ParseQuantization(message.quantization(), desc.dtype));
  }
  RETURN_IF_ERROR(CheckSize(desc, limits));
  return desc;
}

StatusOr<Tensor> ParseTensor(const v1::Tensor& message, const HostBytes& data,
                             const Limits& limits) {
  Tensor tensor;
  ASSIGN_OR_RETURN(tensor.desc, ParseDesc(message, limits));
  const TensorDesc& desc = tensor.desc;
  if (message.strides().empty()) {
    if (data.size() != desc.bytes()) {
      return BadRequest("data has ", data.size(), " bytes, but ", ToString(desc), " needs ",
                        desc.bytes());
    }
    tensor.host = data;
    return tensor;
  }

  if (message.strides_size() != desc.rank()) {
    return BadRequest("strides has ", message.strides_size(), " entries for ", desc.rank(),
                      " axes");
  }
  const int element = SizeOf(desc.dtype);
  int64_t extent = element;
  Shape strides = DenseStrides(desc.shape);
  for (int axis = 0; axis < desc.rank(); ++axis) {
    const int64_t stride = message.strides(axis);
    if (stride < 0 || stride % element != 0) {
      return BadRequest("strides: ", stride, " is negative or not a multiple of the element size");
    }
    if (desc.shape[axis] <= 1 || desc.elements() == 0) continue;
    strides[axis] = stride / element;
    extent = SaturatingAdd(extent, SaturatingMultiply(stride, desc.shape[axis] - 1));
  }
  if (desc.elements() == 0) extent = 0;
  if (extent > data.size()) {
    return BadRequest("strides reach past the ", data.size(), " bytes of data");
  }
  if (strides != DenseStrides(desc.shape)) tensor.strides = strides;
  tensor.host =
      data.Slice(0, std::min(SaturatingAdd(extent, RowPadding(desc, strides)), data.size()));
  return tensor;
}

void Describe(const TensorDesc& desc, v1::Tensor& message) {
  message.set_dtype(static_cast<v1::Tensor::DataType>(desc.dtype));
  message.mutable_shape()->Assign(desc.shape.begin(), desc.shape.end());
  if (desc.quantization) {
    message.mutable_quantization()->set_scale(desc.quantization->scale);
    message.mutable_quantization()->set_zero_point(desc.quantization->zero_point);
  }
}

}  // namespace pixmill
