#pragma once

#include <filesystem>
#include <optional>
#include <string>

namespace pixmill {

// Compiled programs on disk, least recently used out first. Daemons may share a folder. Any fault,
// a damaged file included, is only a miss.
class BinaryStore {
 public:
  // An empty `folder` stores nothing.
  BinaryStore(std::filesystem::path folder, int64_t max_bytes)
      : folder_(std::move(folder)), max_bytes_(max_bytes) {}

  std::optional<std::string> Load(const std::string& key) const;
  void Save(const std::string& key, const std::string& binary) const;

 private:
  std::filesystem::path PathOf(const std::string& key) const;
  void Trim() const;

  std::filesystem::path folder_;
  int64_t max_bytes_;
};

}  // namespace pixmill
