#include "server/gateway/tokens.h"

#include <openssl/crypto.h>
#include <openssl/sha.h>

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "server/base/files.h"

namespace pixmill {

StatusOr<bool> Tokens::Load() {
  const std::string context = StrCat("--token-file ", Quote(file_.string()));
  const std::optional<std::string> text = ReadFile(file_);
  if (!text) return absl::NotFoundError(StrCat(context, " cannot be read"));
  std::vector<std::string> owners;
  int number = 0;
  for (absl::string_view line : absl::StrSplit(absl::StripPrefix(*text, "\xEF\xBB\xBF"), '\n')) {
    ++number;
    line = absl::StripAsciiWhitespace(line);
    if (line.empty() || line.front() == '#') continue;
    if (!std::ranges::all_of(line, absl::ascii_isgraph)) {
      return absl::InvalidArgumentError(
          StrCat(context, ", line ", number, ": a token is printable ASCII without spaces"));
    }
    owners.push_back(OwnerOf({line.data(), line.size()}));
  }
  const std::lock_guard lock(mutex_);
  return std::exchange(owners_, owners) != owners;
}

bool Tokens::empty() const {
  const std::lock_guard lock(mutex_);
  return owners_.empty();
}

std::string Tokens::OwnerOf(std::string_view token) {
  std::string digest(SHA256_DIGEST_LENGTH, '\0');
  SHA256(reinterpret_cast<const unsigned char*>(token.data()), token.size(),
         reinterpret_cast<unsigned char*>(digest.data()));
  return digest;
}

bool Tokens::Admits(const std::string& owner) const {
  if (owner.size() != SHA256_DIGEST_LENGTH) return false;
  int matches = 0;
  const std::lock_guard lock(mutex_);
  for (const std::string& known : owners_) {
    matches += static_cast<int>(CRYPTO_memcmp(known.data(), owner.data(), owner.size()) == 0);
  }
  return matches > 0;
}

}  // namespace pixmill
