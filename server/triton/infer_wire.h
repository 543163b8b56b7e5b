// ModelInfer's messages to and from their wire form, with tensor bytes beside them.
#pragma once

#include <optional>
#include <vector>

#include "inference/inference.pb.h"
#include "server/rpc/raw_message.h"

namespace pixmill::triton {

struct InferRequest {
  inference::ModelInferRequest message;
  // In place of raw_input_contents.
  std::vector<HostBytes> raw;
  // For each input, its `contents` in their wire form, unless it has none.
  std::vector<std::optional<HostBytes>> contents;
};

struct InferResponse {
  inference::ModelInferResponse message;
  // In place of raw_output_contents: for each output, the pieces of its bytes.
  std::vector<std::vector<HostBytes>> raw;
};

// Copies tensor bytes once, into memory from `allocate`.
StatusOr<InferRequest> ParseInferRequest(google::protobuf::io::ZeroCopyInputStream& stream,
                                         int length, const HostAllocator& allocate);

// The buffers share the outputs' bytes.
grpc::ByteBuffer SerializeResponse(InferResponse response);
grpc::ByteBuffer SerializeStreamResponse(InferResponse response);
grpc::ByteBuffer SerializeStreamError(const std::string& id, const Status& status);

}  // namespace pixmill::triton
