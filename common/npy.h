// NumPy's .npy files, for the command and for the constants of the daemon's pipelines.
#pragma once

#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "pixmill/v1/tensor.pb.h"

namespace pixmill {

bool HasNpyMagic(std::string_view file);

// Reads versions 1 to 3, in either byte order and in C or Fortran order.
absl::StatusOr<v1::Tensor> ParseNpy(std::string_view file);

// A file that numpy.load() reads. The format has no place for quantization.
absl::StatusOr<std::string> FormatNpy(const v1::Tensor& tensor);

}  // namespace pixmill
