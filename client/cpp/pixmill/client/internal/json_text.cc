#include "pixmill/client/internal/json_text.h"

#include <algorithm>
#include <set>
#include <string>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"

namespace pixmill::client::internal {
namespace {

struct Object {
  bool is_map = false;
  std::set<std::string> keys;
};

bool IsWordLetter(char letter) { return absl::ascii_isalnum(letter) || letter == '_'; }

// The string, the word or else the one character that `rest` begins with.
absl::string_view FirstToken(absl::string_view rest) {
  size_t end = 1;
  if (rest[0] == '"' || rest[0] == '\'') {
    while (end < rest.size() && rest[end] != rest[0]) end += rest[end] == '\\' ? 2 : 1;
    return rest.substr(0, end + 1);
  }
  while (IsWordLetter(rest[0]) && end < rest.size() && IsWordLetter(rest[end])) ++end;
  return rest.substr(0, end);
}

std::string Unquoted(absl::string_view token) {
  if (token.size() < 2 || IsWordLetter(token[0])) return std::string(token);
  std::string text;
  token = token.substr(1, token.size() - 2);
  return absl::CUnescape(token, &text) ? text : std::string(token);
}

// shorterSide and shorter_side are one field.
std::string FieldName(absl::string_view key) {
  std::string name;
  for (const char letter : key) {
    if (absl::ascii_isupper(letter)) name += '_';
    name += absl::ascii_tolower(letter);
  }
  return name;
}

}  // namespace

absl::Status CheckJsonText(absl::string_view text) {
  if (absl::StrContains(text, '\0')) {
    return absl::InvalidArgumentError("the text has zero bytes, as UTF-16 does; save it as UTF-8");
  }
  text = absl::StripPrefix(text, "\xEF\xBB\xBF");
  const bool is_request = absl::StartsWith(absl::StripLeadingAsciiWhitespace(text), "{");
  std::vector<Object> open;
  absl::string_view previous;
  for (size_t at = 0; at < text.size();) {
    const auto fault = [&](const auto&... parts) {
      const auto line = 1 + std::count(text.begin(), text.begin() + at, '\n');
      return absl::InvalidArgumentError(absl::StrCat("line ", line, ": ", parts...));
    };
    const absl::string_view rest = text.substr(at);
    const absl::string_view token = FirstToken(rest);
    if (token == "#" || absl::StartsWith(rest, "//") || absl::StartsWith(rest, "/*")) {
      return fault("JSON has no comments; remove this one");
    }
    if (!absl::ascii_isascii(token[0])) {
      return fault("a curly quote, no-break space or the like; JSON needs plain ones");
    }
    if (token == "{") {
      // The only map is a request's inputs, where aB and a_b are two names.
      open.push_back({.is_map = is_request && open.size() == 1 && Unquoted(previous) == "inputs"});
    } else if (token == "}" && !open.empty()) {
      open.pop_back();
    } else if (token == ":" && !open.empty()) {
      const std::string key = Unquoted(previous);
      if (!open.back().keys.insert(open.back().is_map ? key : FieldName(key)).second) {
        return fault("\"", absl::CHexEscape(key), "\" is given twice in one object");
      }
    }
    if (token != ":" && !absl::ascii_isspace(token[0])) previous = token;
    at += token.size();
  }
  return absl::OkStatus();
}

}  // namespace pixmill::client::internal
