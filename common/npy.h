// NumPy's .npy files, for the command, the constants of pipelines and the answers over HTTP.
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
// What comes before the data in that file, for a tensor whose type and shape are valid.
std::string NpyHeader(const v1::Tensor& tensor);

}  // namespace pixmill
