#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "server/base/status.h"

namespace pixmill {

std::optional<std::string> ReadFile(const std::filesystem::path& path);

// Makes the folder if need be. A reader sees the old file or the whole new one.
Status ReplaceFile(const std::filesystem::path& path, const std::string& contents);

}  // namespace pixmill
