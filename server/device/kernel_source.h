// The files of kernels/, which the build embeds.
#pragma once

#include <string>
#include <string_view>

#include "server/base/status.h"

namespace pixmill {

// `path` is as in "kernels/tuning.txt". Empty if there is no such file.
std::string_view EmbeddedFile(std::string_view path);

// kernels/`name`.cl with each file that it includes put in place, once.
StatusOr<std::string> KernelSource(const std::string& name);

}  // namespace pixmill
