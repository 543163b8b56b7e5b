#include "common/json_syntax.h"

#include <json/reader.h>

#include <algorithm>
#include <cstdio>
#include <memory>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"

namespace pixmill {
namespace {

constexpr int kDeepestNesting = 128;

bool IsWordLetter(char letter) {
  return absl::ascii_isalnum(letter) || letter == '_' || letter == '$';
}

// Moves the string that `rest` begins with, in either kind of quotes, to `out`.
void MoveString(absl::string_view& rest, std::string& out) {
  const char quote = rest[0];
  out += '"';
  size_t at = 1;
  for (; at < rest.size() && rest[at] != quote; ++at) {
    const bool escaped = rest[at] == '\\' && at + 1 < rest.size();
    const char letter = rest[escaped ? ++at : at];
    if (escaped && letter == 'v') {
      out += '\v';
      continue;
    }
    if (letter == '"' || (escaped && absl::StrContains("\\bfnrtu", letter))) out += '\\';
    out += letter;
  }
  if (at < rest.size()) out += '"';
  rest.remove_prefix(std::min(at + 1, rest.size()));
}

size_t OffsetOf(absl::string_view text, int line, int column) {
  size_t start = 0;
  for (; line > 1; --line) start = std::min(text.find('\n', start), text.size() - 1) + 1;
  return std::min<size_t>(start + column - 1, text.size());
}

// For what people type and JsonCpp only calls a syntax error. Null for anything else.
const char* CauseOfFault(absl::string_view before, absl::string_view found) {
  before = absl::StripAsciiWhitespace(before);
  if (before.empty() && found.empty()) return "the file is empty";
  if (absl::EndsWith(before, ",") && found.find_first_of("}]") == 0) {
    return "JSON has no comma after the last item";
  }
  if (absl::StartsWith(found, "//") || absl::StartsWith(found, "/*") ||
      absl::StartsWith(found, "#")) {
    return "JSON has no comments; remove this one";
  }
  if (absl::StartsWith(found, "'")) return "JSON needs double quotes";
  if (found.empty() || absl::ascii_isascii(found[0])) return nullptr;
  return "a curly quote, no-break space or the like; JSON needs plain ones";
}

absl::Status SyntaxError(const JsonPlaces& places, size_t offset, absl::string_view fault) {
  const absl::string_view text = places.text();
  // The rest of the line shows a comment, a NaN and the like for what it is.
  absl::string_view found = text.substr(offset, 24);
  found = found.substr(0, found.find_first_of("\r\n"));
  const char* cause = CauseOfFault(text.substr(0, offset), found);
  return absl::InvalidArgumentError(absl::StrCat(
      places.LocateOffset(offset), ": not valid JSON",
      found.empty() ? "" : " at " + QuoteForMessage(found), ": ",
      cause != nullptr ? cause : absl::StrReplaceAll(absl::CHexEscape(fault), {{"\\'", "'"}})));
}

// JsonCpp writes "* Line 3, Column 7\n  What is wrong\n" for each fault.
absl::Status FromReport(const JsonPlaces& places, const std::string& report) {
  int line = 1;
  int column = 1;
  std::sscanf(report.c_str(), "* Line %d, Column %d", &line, &column);
  const std::vector<std::string> lines = absl::StrSplit(report, '\n');
  auto fault = absl::StripAsciiWhitespace(lines[lines.size() > 1 ? 1 : 0]).substr(0, 120);
  const size_t offset = OffsetOf(places.text(), line, column);
  if (absl::ConsumePrefix(&fault, "Duplicate key: '")) {
    return absl::InvalidArgumentError(absl::StrCat(places.LocateOffset(offset), ": ",
                                                   QuoteForMessage(absl::StripSuffix(fault, "'")),
                                                   " is given twice in one object"));
  }
  return SyntaxError(places, offset, fault);
}

// JsonCpp passes over a comment in some places even when it is told to allow none.
size_t FindComment(absl::string_view text) {
  bool in_string = false;
  for (size_t at = 0; at < text.size(); ++at) {
    if (text[at] == '/' && !in_string) return at;
    if (text[at] == '"') in_string = !in_string;
    if (text[at] == '\\') ++at;
  }
  return absl::string_view::npos;
}

}  // namespace

std::string QuoteForMessage(absl::string_view text) {
  constexpr size_t kLongest = 80;
  return absl::StrCat("\"", absl::CHexEscape(text.substr(0, kLongest)),
                      text.size() > kLongest ? "...\"" : "\"");
}

std::string WithStandardQuoting(absl::string_view text) {
  std::string out;
  while (!text.empty()) {
    if (text[0] == '"' || text[0] == '\'') {
      MoveString(text, out);
      continue;
    }
    const size_t letters = std::ranges::find_if_not(text, IsWordLetter) - text.begin();
    const absl::string_view token = text.substr(0, std::max<size_t>(letters, 1));
    text.remove_prefix(token.size());
    if (letters > 0 && absl::StartsWith(absl::StripLeadingAsciiWhitespace(text), ":")) {
      absl::StrAppend(&out, "\"", token, "\"");
    } else {
      absl::StrAppend(&out, token != "\n" && absl::ascii_isspace(token[0]) ? " " : token);
    }
  }
  return out;
}

absl::StatusOr<Json::Value> ParseJson(const JsonPlaces& places, JsonDialect dialect) try {
  const std::string& text = places.text();
  if (absl::StrContains(text, '\0')) {
    return places.ErrorInFile("the file has zero bytes, as UTF-16 does; save it as UTF-8");
  }
  const bool lenient = dialect == JsonDialect::kLenient;
  Json::CharReaderBuilder builder;
  Json::CharReaderBuilder::strictMode(&builder.settings_);
  builder["skipBom"] = false;
  builder["stackLimit"] = kDeepestNesting;
  builder["allowTrailingCommas"] = lenient;
  Json::Value root;
  std::string report;
  const std::unique_ptr<Json::CharReader> reader(builder.newCharReader());
  if (!reader->parse(text.data(), text.data() + text.size(), &root, &report)) {
    return FromReport(places, report);
  }
  // Stored pipeline files with such a comment have always opened.
  if (const size_t comment = lenient ? FindComment(text) : text.npos; comment != text.npos) {
    return SyntaxError(places, comment, "");
  }
  return root;
} catch (const Json::Exception&) {
  return places.ErrorInFile(absl::StrCat("the JSON nests over ", kDeepestNesting, " deep"));
}

}  // namespace pixmill
