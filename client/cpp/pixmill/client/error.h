// Every call returns an absl::Status, whose code is the gRPC code. This reads the rest of it.
#pragma once

#include <string>

#include "absl/status/status.h"
#include "pixmill/v1/service.pb.h"

namespace pixmill::client {

// The code and message, with the reason and the step at fault where the daemon gave them.
v1::Error ErrorOf(const absl::Status& status);

// The id to look for in the daemon's log, which also ends the message. Empty if the call reached no
// daemon.
std::string RequestIdOf(const absl::Status& status);

// The reverse of ErrorOf().
absl::Status StatusOf(const v1::Error& error);

}  // namespace pixmill::client
