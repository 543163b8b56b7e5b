// Upload and Download. Each moves one message at a time, so a tensor is never whole on the host.
#pragma once

#include <grpcpp/impl/codegen/proto_utils.h>
#include <grpcpp/support/sync_stream.h>

#include "server/engine/engine.h"

namespace pixmill {

// Gives the new handle.
StatusOr<std::string> ReceiveTensor(Engine& engine, const Caller& caller,
                                    grpc::ServerReader<v1::UploadRequest>& reader);

Status SendTensor(Engine& engine, const Caller& caller, const std::string& handle,
                  grpc::ServerWriter<v1::DownloadResponse>& writer);

}  // namespace pixmill
