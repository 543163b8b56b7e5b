#include "server/device/binary_store.h"

#include <openssl/sha.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <tuple>
#include <vector>

#include "absl/strings/escaping.h"
#include "server/base/files.h"

namespace pixmill {
namespace {

namespace fs = std::filesystem;

constexpr char kExtension[] = ".clbin";

std::string Digest(const std::string& bytes) {
  std::string digest(SHA256_DIGEST_LENGTH, '\0');
  SHA256(reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size(),
         reinterpret_cast<uint8_t*>(digest.data()));
  return digest;
}

}  // namespace

fs::path BinaryStore::PathOf(const std::string& key) const {
  return folder_ / (absl::BytesToHexString(Digest(key)) + kExtension);
}

std::optional<std::string> BinaryStore::Load(const std::string& key) const {
  if (folder_.empty()) return std::nullopt;
  const fs::path path = PathOf(key);
  const std::optional<std::string> file = ReadFile(path);
  if (!file || file->size() < SHA256_DIGEST_LENGTH) return std::nullopt;
  // Drivers may crash on a damaged binary, so each file starts with the digest of the rest.
  std::string binary = file->substr(SHA256_DIGEST_LENGTH);
  if (!file->starts_with(Digest(binary))) return std::nullopt;
  std::error_code ignored;
  fs::last_write_time(path, fs::file_time_type::clock::now(), ignored);
  return binary;
}

void BinaryStore::Save(const std::string& key, const std::string& binary) const {
  if (folder_.empty()) return;
  if (ReplaceFile(PathOf(key), Digest(binary) + binary).ok()) return Trim();
  spdlog::warn("{} is full or cannot be written to, so the next start will do this work again",
               folder_.string());
}

void BinaryStore::Trim() const {
  std::vector<std::tuple<fs::file_time_type, int64_t, fs::path>> files;
  int64_t total = 0;
  std::error_code error;
  for (fs::directory_iterator entry(folder_, error); !error && entry != fs::directory_iterator();
       entry.increment(error)) {
    std::error_code gone;
    const auto size = static_cast<int64_t>(entry->file_size(gone));
    if (gone || entry->path().extension() != kExtension) continue;
    files.emplace_back(entry->last_write_time(gone), size, entry->path());
    total += size;
  }
  std::ranges::sort(files);
  for (const auto& [time, size, path] : files) {
    if (total <= max_bytes_) break;
    fs::remove(path, error);
    total -= size;
  }
}

}  // namespace pixmill
