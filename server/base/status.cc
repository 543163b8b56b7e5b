#include "server/base/status.h"

#include <cstring>

#include "absl/strings/cord.h"
#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"

namespace pixmill {
namespace {

constexpr char kReasonKey[] = "pixmill/reason";
constexpr char kNeededKey[] = "pixmill/needed";
constexpr char kRetryKey[] = "pixmill/retry";
constexpr char kStepKey[] = "pixmill/step";

std::optional<int> NumberAt(const Status& status, const char* key) {
  const auto payload = status.GetPayload(key);
  int number = 0;
  if (!payload || !absl::SimpleAtoi(std::string(*payload), &number)) return std::nullopt;
  return number;
}

}  // namespace

Status MakeError(absl::StatusCode code, Reason reason, const std::string& message) {
  Status status(code, message);
  status.SetPayload(kReasonKey, absl::Cord(StrCat(static_cast<int>(reason))));
  return status;
}

Status Within(const std::string& context, const Status& status) {
  if (status.ok()) return status;
  Status longer(status.code(), StrCat(context, ": ", status.message()));
  status.ForEachPayload(
      [&](absl::string_view key, const absl::Cord& value) { longer.SetPayload(key, value); });
  return longer;
}

Status AtStep(int step, const std::string& op_name, const Status& status) {
  if (status.ok()) return status;
  Status blamed =
      Within(StrCat("step ", step, op_name.empty() ? "" : StrCat(" (", op_name, ")")), status);
  blamed.SetPayload(kStepKey, absl::Cord(StrCat(step)));
  return blamed;
}

Status TryLater(int milliseconds, const std::string& message) {
  Status status = absl::ResourceExhaustedError(message);
  status.SetPayload(kRetryKey, absl::Cord(StrCat(milliseconds)));
  return status;
}

Status NeedsRoom(const std::vector<int64_t>& bytes, const std::string& message) {
  Status status = BadRequest(message);
  const absl::string_view raw(reinterpret_cast<const char*>(bytes.data()),
                              bytes.size() * sizeof(int64_t));
  status.SetPayload(kNeededKey, absl::Cord(raw));
  return status;
}

std::vector<int64_t> NeededBytesOf(const Status& status) {
  const std::string raw(status.GetPayload(kNeededKey).value_or(absl::Cord()));
  std::vector<int64_t> bytes(raw.size() / sizeof(int64_t));
  if (!bytes.empty()) std::memcpy(bytes.data(), raw.data(), raw.size());
  return bytes;
}

std::optional<int> RetryAfterOf(const Status& status) { return NumberAt(status, kRetryKey); }

Reason ReasonOf(const Status& status) {
  return static_cast<Reason>(NumberAt(status, kReasonKey).value_or(0));
}

std::optional<int> StepOf(const Status& status) { return NumberAt(status, kStepKey); }

std::string Quote(std::string_view text) {
  // A status travels in a gRPC trailer, and clients drop trailers over 8 KB.
  constexpr size_t kLongest = 80;
  return StrCat("\"", absl::CHexEscape(std::string(text.substr(0, kLongest))),
                text.size() > kLongest ? "...\"" : "\"");
}

}  // namespace pixmill
