// A warning for tensors that look channel-first, where a step takes them for [H,W,C].
#pragma once

#include <string>

#include "pixmill/v1/service.pb.h"

namespace pixmill::client::internal {

// Generated from ops.proto.
bool TakesImage(v1::Step::OpCase op);
bool IsInPlace(v1::Step::OpCase op);

// Empty if there is nothing to warn of.
std::string LayoutWarning(const v1::RunRequest& request);
std::string LayoutWarning(const v1::BatchRequest& request);

// Prints the process's first warning on stderr.
void WarnOnce(const std::string& warning);

}  // namespace pixmill::client::internal
