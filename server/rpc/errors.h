// Errors as clients get them.
#pragma once

#include <grpcpp/server_context.h>

#include "pixmill/v1/service.pb.h"
#include "server/base/status.h"

namespace pixmill {

v1::Error ToError(const Status& status);

// For an error it also sets the trailers: the reason and step, the call's id and any retry hint.
grpc::Status Answer(const Status& status, const std::string& id, grpc::ServerContextBase& context);

}  // namespace pixmill
