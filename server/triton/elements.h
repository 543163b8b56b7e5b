// The protocol's element types, and the forms in which it sends elements.
#pragma once

#include <string>
#include <vector>

#include "inference/inference.pb.h"
#include "server/base/host_bytes.h"
#include "server/base/tensor.h"

namespace pixmill::triton {

// The type whose elements are strings of bytes: here, image files.
inline constexpr char kBytesType[] = "BYTES";

// "FP32" and so on.
const char* TypeName(DataType dtype);
inference::ModelConfigResponse::DataType ConfigType(DataType dtype);

// `contents` is a Contents message in its wire form. Gives the tensor's dense bytes.
StatusOr<HostBytes> UnpackContents(const HostBytes& contents, const TensorDesc& desc,
                                   const HostAllocator& allocate);

// The `count` elements of a BYTES tensor, from its Contents or its raw form. They share its bytes.
StatusOr<std::vector<HostBytes>> StringsOfContents(const HostBytes& contents, int64_t count);
StatusOr<std::vector<HostBytes>> StringsOfRaw(const HostBytes& raw, int64_t count);
// What stands before such an element in the raw form.
HostBytes LengthPrefix(const HostBytes& element);

// An image file without the zeros that filled its row of a batch.
HostBytes WithoutPadding(const HostBytes& row);

}  // namespace pixmill::triton
