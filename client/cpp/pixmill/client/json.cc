#include "pixmill/client/json.h"

#include <string>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "google/protobuf/util/json_util.h"

namespace pixmill::client {
namespace {

absl::string_view Trimmed(std::string_view json) {
  constexpr char kByteOrderMark[] = "\xEF\xBB\xBF";
  return absl::StripAsciiWhitespace(absl::StripPrefix({json.data(), json.size()}, kByteOrderMark));
}

}  // namespace

absl::StatusOr<v1::RunRequest> ParseRequest(std::string_view json) {
  const absl::string_view text = Trimmed(json);
  const std::string object =
      absl::StartsWith(text, "[") ? absl::StrCat("{\"steps\":", text, "}") : std::string(text);
  if (!absl::StartsWith(object, "{")) {
    return absl::InvalidArgumentError("expected a JSON array of steps, or a RunRequest object");
  }
  v1::RunRequest request;
  const auto status = google::protobuf::util::JsonStringToMessage(object, &request);
  if (!status.ok()) return absl::InvalidArgumentError(std::string(status.message()));
  return request;
}

absl::StatusOr<Steps> ParseSteps(std::string_view json) {
  if (!absl::StartsWith(Trimmed(json), "[")) {
    return absl::InvalidArgumentError("expected a JSON array of steps");
  }
  const auto request = ParseRequest(json);
  if (!request.ok()) return request.status();
  return Steps(request->steps().begin(), request->steps().end());
}

}  // namespace pixmill::client
