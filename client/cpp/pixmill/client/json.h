// Steps and requests in the contract's JSON form.
#pragma once

#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "pixmill/v1/service.pb.h"

namespace pixmill::client {

using Steps = std::vector<v1::Step>;

// Reads an array of steps, such as [{"transpose": {}}]. A misspelt field or value is an error.
absl::StatusOr<Steps> ParseSteps(std::string_view json);

// Reads an array of steps, or an object that is a whole RunRequest.
absl::StatusOr<v1::RunRequest> ParseRequest(std::string_view json);

// Whether the text is one of the daemon's pipeline files, which neither of the above reads.
bool IsPipelineFile(std::string_view json);

}  // namespace pixmill::client
