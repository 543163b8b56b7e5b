#pragma once

#include <filesystem>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "server/base/status.h"

namespace pixmill {

// The bearer tokens of --token-file. Only their digests are kept. Thread-safe.
class Tokens {
 public:
  explicit Tokens(std::filesystem::path file) : file_(std::move(file)) {}

  // Gives whether they changed. After an error the former ones stay.
  StatusOr<bool> Load();
  bool empty() const;

  // A name for the token that does not give it away, whether it is a valid one or not.
  static std::string OwnerOf(std::string_view token);
  // Takes the same time whichever token matches, and however nearly one does.
  bool Admits(const std::string& owner) const;

 private:
  const std::filesystem::path file_;
  mutable std::mutex mutex_;
  std::vector<std::string> owners_;
};

}  // namespace pixmill
