// Whole files in and out.
#pragma once

#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace pixmill::cli {

absl::StatusOr<std::string> ReadFile(const std::string& path);

// Whatever happens, `path` holds either what it held before or all of `bytes`. A `mark` is
// kept with the file, if its file system has extended attributes.
absl::Status WriteFile(const std::string& path, std::string_view bytes, std::string_view mark = {});

// Empty if the file has none.
std::string MarkOf(const std::string& path);

// In lower case, with its dot.
std::string ExtensionOf(const std::string& path);

}  // namespace pixmill::cli
