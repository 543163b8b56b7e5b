#include "pixmill/client/json.h"

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "common/json_reader.h"

namespace pixmill::client {
namespace {

absl::string_view Trimmed(std::string_view json) {
  constexpr char kByteOrderMark[] = "\xEF\xBB\xBF";
  return absl::StripAsciiWhitespace(absl::StripPrefix({json.data(), json.size()}, kByteOrderMark));
}

}  // namespace

absl::StatusOr<v1::RunRequest> ParseRequest(std::string_view json) {
  if (Trimmed(json).empty()) {
    return absl::InvalidArgumentError("expected a JSON array of steps, or a RunRequest object");
  }
  v1::RunRequest request;
  const auto read =
      ReadJson(json, {.dialect = JsonDialect::kLenient, .array_field = "steps"}, request);
  if (!read.ok()) return read.status();
  return request;
}

absl::StatusOr<Steps> ParseSteps(std::string_view json) {
  if (absl::StartsWith(Trimmed(json), "{")) {
    return absl::InvalidArgumentError("expected a JSON array of steps");
  }
  const auto request = ParseRequest(json);
  if (!request.ok()) return request.status();
  return Steps(request->steps().begin(), request->steps().end());
}

bool IsPipelineFile(std::string_view json) {
  return HasJsonKey(json, "format_version") || HasJsonKey(json, "formatVersion");
}

}  // namespace pixmill::client
