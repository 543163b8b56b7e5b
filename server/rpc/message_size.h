// The daemon applies max-request-bytes itself, since gRPC would drop such a call without a trace.
// That costs no memory: gRPC too holds a whole message before it looks at its size.
#pragma once

#include <grpcpp/server_builder.h>
#include <grpcpp/support/byte_buffer.h>

#include "server/gateway/gateway.h"

namespace pixmill {

// If the message is too large, this empties it, counts and logs the request, and gives the error.
Status RefuseIfOversized(Gateway& gateway, const RequestRecord& record, grpc::ByteBuffer& message);

// gRPC's own health service would copy a message of any size, twice. This has it refuse large ones.
void BoundHealthMessages(grpc::ServerBuilder& builder);

}  // namespace pixmill
