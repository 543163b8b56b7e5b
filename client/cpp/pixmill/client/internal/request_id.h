// The ids by which the daemon's log knows calls.
#pragma once

#include <string>

#include "absl/status/status.h"

namespace pixmill::client::internal {

inline constexpr char kRequestIdHeader[] = "x-request-id";

std::string NewRequestId();
// gRPC aborts the process on a header that it cannot send.
absl::Status CheckRequestId(const std::string& id);
// Adds the id to an error's message, and for RequestIdOf().
absl::Status WithRequestId(const absl::Status& error, const std::string& id);

inline constexpr char kRequestIdPayload[] = "pixmill/request-id";

}  // namespace pixmill::client::internal
