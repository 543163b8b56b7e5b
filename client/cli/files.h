// Whole files in and out.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace pixmill::cli {

// In place of a path: standard input or output.
inline constexpr char kStandardStream[] = "-";
// In place of an extension: the result decides.
inline constexpr char kOpenFormat[] = "?";

struct NamedFile {
  // What decides an output's format: `format`, or else the path's extension.
  std::string Extension() const;

  std::string name;  // May be empty.
  std::string path;
  std::string format = {};
};

// It may stop once it has `enough` bytes. Standard input gives the same bytes each time.
absl::StatusOr<std::string> ReadFile(const std::string& path, size_t enough = SIZE_MAX);

// Whatever happens, `path` holds either what it held before or all of `bytes`. A `mark` is
// kept with the file, if its file system has extended attributes.
absl::Status WriteFile(const std::string& path, std::string_view bytes, std::string_view mark = {});

// Empty if the file has none.
std::string MarkOf(const std::string& path);

// In lower case, with its dot.
std::string ExtensionOf(const std::string& path);

}  // namespace pixmill::cli
