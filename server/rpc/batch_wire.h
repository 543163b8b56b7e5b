// RunBatch's messages to and from gRPC's raw buffers, with tensor bytes kept out of protobuf's
// hands.
#pragma once

#include <grpcpp/support/byte_buffer.h>

#include "server/engine/batch_request.h"

namespace pixmill {

// Copies tensor bytes once, into memory from `allocate`.
StatusOr<BatchRequest> ParseBatchRequest(grpc::ByteBuffer& buffer, const HostAllocator& allocate);

// The buffer shares the outputs' bytes.
grpc::ByteBuffer SerializeReply(BatchReply reply);

}  // namespace pixmill
