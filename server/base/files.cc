#include "server/base/files.h"

#include <fstream>
#include <random>
#include <sstream>

namespace pixmill {

std::optional<std::string> ReadFile(const std::filesystem::path& path) {
  const std::ifstream file(path, std::ios::binary);
  if (!file) return std::nullopt;
  std::ostringstream contents;
  contents << file.rdbuf();
  return std::move(contents).str();
}

Status ReplaceFile(const std::filesystem::path& path, const std::string& contents) {
  std::error_code error;
  std::filesystem::create_directories(path.parent_path(), error);
  // Not by thread id: daemons in different containers share folders, and have the same ids.
  std::random_device random;
  const std::string temporary = StrCat(path.string(), ".", random(), ".", random(), ".tmp");
  std::ofstream file(temporary, std::ios::binary);
  file << contents;
  file.close();
  if (file) std::filesystem::rename(temporary, path, error);
  if (file && !error) return OkStatus();
  std::filesystem::remove(temporary, error);
  return absl::UnavailableError(StrCat("cannot write ", path.string()));
}

}  // namespace pixmill
