#pragma once

#include <filesystem>
#include <map>

#include "server/base/files.h"

namespace pixmill::samples {

// Those in tests/support/files with this extension, by name.
inline std::map<std::string, std::string> KeptFiles(std::string_view extension) {
  std::map<std::string, std::string> files;
  for (const auto& entry : std::filesystem::directory_iterator(PIXMILL_KEPT_FILES)) {
    const std::filesystem::path& path = entry.path();
    if (path.extension() == extension) files[path.filename()] = ReadFile(path).value();
  }
  return files;
}

}  // namespace pixmill::samples
