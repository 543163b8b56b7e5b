// Errors as the contract has them: a gRPC code, a message, a reason and the step at fault.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"

namespace pixmill {

using absl::OkStatus;
using absl::Status;
using absl::StatusOr;
using absl::StrCat;

// Numbered as pixmill.v1.Error.Reason.
enum class Reason {
  kUnspecified = 0,
  kBadRequest = 1,
  kBadImage = 2,
  kOverLimit = 3,
  kUnknownHandle = 4,
  kUnknownRegion = 5,
  kUnknownPipeline = 6,
};

Status MakeError(absl::StatusCode code, Reason reason, const std::string& message);

template <typename... Parts>
Status BadRequest(const Parts&... parts) {
  return MakeError(absl::StatusCode::kInvalidArgument, Reason::kBadRequest, StrCat(parts...));
}

template <typename... Parts>
Status BadImage(const Parts&... parts) {
  return MakeError(absl::StatusCode::kInvalidArgument, Reason::kBadImage, StrCat(parts...));
}

// The message names the flag that sets the limit.
template <typename... Parts>
Status OverLimit(const Parts&... parts) {
  return MakeError(absl::StatusCode::kInvalidArgument, Reason::kOverLimit, StrCat(parts...));
}

// Puts "`context`: " before the message. OK stays OK.
Status Within(const std::string& context, const Status& status);
// Blames a step, in the message and in StepOf(). OK stays OK.
Status AtStep(int step, const std::string& op_name, const Status& status);

// RESOURCE_EXHAUSTED, with a hint for RetryAfterOf().
Status TryLater(int milliseconds, const std::string& message);

// BadRequest() for spans that are too small, with the sizes for NeededBytesOf().
Status NeedsRoom(const std::vector<int64_t>& bytes, const std::string& message);

std::vector<int64_t> NeededBytesOf(const Status& status);
std::optional<int> RetryAfterOf(const Status& status);
Reason ReasonOf(const Status& status);
std::optional<int> StepOf(const Status& status);

// A client's text made fit for a message or a log: quoted, escaped and cut short.
std::string Quote(std::string_view text);

}  // namespace pixmill

#define RETURN_IF_ERROR(expression)                             \
  do {                                                          \
    if (::absl::Status status_ = (expression); !status_.ok()) { \
      return status_;                                           \
    }                                                           \
  } while (false)

#define PIXMILL_JOIN_TOKENS(a, b) a##b
#define PIXMILL_JOIN(a, b) PIXMILL_JOIN_TOKENS(a, b)
// NOLINTBEGIN(bugprone-macro-parentheses): `target` may be a declaration.
#define ASSIGN_OR_RETURN(target, ...)                   \
  auto PIXMILL_JOIN(result_, __LINE__) = (__VA_ARGS__); \
  if (!PIXMILL_JOIN(result_, __LINE__).ok()) {          \
    return PIXMILL_JOIN(result_, __LINE__).status();    \
  }                                                     \
  target = *std::move(PIXMILL_JOIN(result_, __LINE__))
// NOLINTEND(bugprone-macro-parentheses)
