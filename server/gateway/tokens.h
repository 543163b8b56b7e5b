#pragma once

#include <filesystem>
#include <mutex>
#include <optional>
#include <set>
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
  // The name that the file gives a valid token, which may be empty. It takes the same time however
  // nearly a token matches.
  std::optional<std::string> NameOf(const std::string& owner) const;
  bool Admits(const std::string& owner) const { return NameOf(owner).has_value(); }
  std::set<std::string> names() const;

 private:
  struct Entry {
    std::string owner;
    std::string name;
    bool operator==(const Entry&) const = default;
  };

  const std::filesystem::path file_;
  mutable std::mutex mutex_;
  std::vector<Entry> entries_;
};

}  // namespace pixmill
