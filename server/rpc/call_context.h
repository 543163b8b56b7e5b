// What the gateway and the engine need to know of a gRPC call.
#pragma once

#include <grpcpp/server_context.h>

#include "server/gateway/gateway.h"

namespace pixmill {

// Whether gRPC's name for a peer means a Unix socket or loopback.
bool IsLocalPeer(const std::string& peer);

// For a call that has just begun: who makes it, under which ids, and until when. The record refers
// to `context`, so the call must not finish until its requests are answered.
RequestRecord RecordOf(const Gateway& gateway, const char* method,
                       const grpc::ServerContextBase& context);

}  // namespace pixmill
