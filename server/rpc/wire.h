// Run's messages to and from gRPC's raw buffers, with tensor bytes kept out of protobuf's hands.
#pragma once

#include <grpcpp/support/byte_buffer.h>

#include "server/engine/request.h"
#include "server/rpc/raw_message.h"

namespace pixmill {

// Leaves the inputs' bytes for Request::read_data to copy, which `buffer` must outlive.
StatusOr<Request> ParseRequest(grpc::ByteBuffer& buffer);

// The buffer shares the outputs' bytes.
grpc::ByteBuffer SerializeReply(Reply reply);

}  // namespace pixmill
