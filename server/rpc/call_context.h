// What the gateway and the engine need to know of a gRPC call.
#pragma once

#include <grpcpp/server_context.h>

#include "server/gateway/gateway.h"

namespace pixmill {

// Whether gRPC's name for a peer means a Unix socket or loopback.
bool IsLocalPeer(const std::string& peer);

// Gateway::Identify(), for the call's peer and metadata.
StatusOr<Caller> Identify(const Gateway& gateway, const grpc::ServerContextBase& context);

// The call's deadline and cancellation. It refers to `context`, so the call must not finish until
// its requests are answered.
StopCondition StopConditionOf(const grpc::CallbackServerContext& context);

}  // namespace pixmill
