// Errors as clients get them.
#pragma once

#include <grpcpp/server_context.h>

#include "pixmill/v1/service.pb.h"
#include "server/base/status.h"

namespace pixmill {

v1::Error ToError(const Status& status);

// Also sets the trailers: the error with its reason and step, and any retry hint.
grpc::Status Answer(const Status& status, grpc::ServerContextBase& context);

}  // namespace pixmill
