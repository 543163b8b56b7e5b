// Faults in a request's JSON that protobuf's reader passes over, or reports without their cause.
#pragma once

#include "absl/status/status.h"
#include "absl/strings/string_view.h"

namespace pixmill::client::internal {

// Finds UTF-16, comments, typographic characters and keys that are given twice. All else is left to
// protobuf, which takes more than JSON: single quotes, bare keys and trailing commas.
absl::Status CheckJsonText(absl::string_view text);

}  // namespace pixmill::client::internal
