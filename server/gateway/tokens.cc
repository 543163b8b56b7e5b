#include "server/gateway/tokens.h"

#include <openssl/crypto.h>
#include <openssl/sha.h>

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "server/base/files.h"

namespace pixmill {
namespace {

constexpr size_t kLongestTokenName = 64;

bool IsTokenName(absl::string_view name) {
  const auto allowed = [](char letter) {
    return absl::ascii_isalnum(letter) || letter == '-' || letter == '_' || letter == '.';
  };
  return !name.empty() && name.size() <= kLongestTokenName && std::ranges::all_of(name, allowed);
}

}  // namespace

StatusOr<bool> Tokens::Load() {
  const std::string context = StrCat("--token-file ", Quote(file_.string()));
  const std::optional<std::string> text = ReadFile(file_);
  if (!text) return absl::NotFoundError(StrCat(context, " cannot be read"));
  std::vector<Entry> entries;
  int number = 0;
  for (absl::string_view line : absl::StrSplit(absl::StripPrefix(*text, "\xEF\xBB\xBF"), '\n')) {
    ++number;
    line = absl::StripAsciiWhitespace(line);
    if (line.empty() || line.front() == '#') continue;
    const std::vector<absl::string_view> words =
        absl::StrSplit(line, absl::ByAnyChar(" \t"), absl::SkipEmpty());
    // The prefix keeps the second half of a mistyped token out of the metrics.
    absl::string_view name = words.size() > 1 ? words[1] : "";
    const bool named = absl::ConsumePrefix(&name, "name=");
    if (words.size() != (named ? 2 : 1) || !std::ranges::all_of(words[0], absl::ascii_isgraph)) {
      return absl::InvalidArgumentError(
          StrCat(context, ", line ", number,
                 ": a token is printable ASCII without spaces, and only name=NAME may follow it"));
    }
    if (named && !IsTokenName(name)) {
      return absl::InvalidArgumentError(StrCat(context, ", line ", number, ": a name has 1 to ",
                                               kLongestTokenName, " letters, digits and -_."));
    }
    entries.push_back({OwnerOf({words[0].data(), words[0].size()}), std::string(name)});
  }
  const std::lock_guard lock(mutex_);
  return std::exchange(entries_, entries) != entries;
}

bool Tokens::empty() const {
  const std::lock_guard lock(mutex_);
  return entries_.empty();
}

std::set<std::string> Tokens::names() const {
  std::set<std::string> names;
  const std::lock_guard lock(mutex_);
  for (const Entry& entry : entries_) {
    if (!entry.name.empty()) names.insert(entry.name);
  }
  return names;
}

std::string Tokens::OwnerOf(std::string_view token) {
  std::string digest(SHA256_DIGEST_LENGTH, '\0');
  SHA256(reinterpret_cast<const unsigned char*>(token.data()), token.size(),
         reinterpret_cast<unsigned char*>(digest.data()));
  return digest;
}

std::optional<std::string> Tokens::NameOf(const std::string& owner) const {
  if (owner.size() != SHA256_DIGEST_LENGTH) return std::nullopt;
  const Entry* match = nullptr;
  const std::lock_guard lock(mutex_);
  for (const Entry& known : entries_) {
    if (CRYPTO_memcmp(known.owner.data(), owner.data(), owner.size()) == 0) match = &known;
  }
  return match == nullptr ? std::nullopt : std::optional(match->name);
}

}  // namespace pixmill
