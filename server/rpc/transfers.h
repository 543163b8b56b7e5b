// Upload and Download. Each moves one message at a time, so a tensor is never whole on the host.
#pragma once

#include "server/rpc/raw_service.h"

namespace pixmill {

Status ServeUpload(Engine& engine, const RawService::Call& call);
Status ServeDownload(Engine& engine, const RawService::Call& call);

// Gives an UploadRequest's bytes, and its other fields in `description`.
StatusOr<HostBytes> ParseUpload(grpc::ByteBuffer& buffer, const HostAllocator& allocate,
                                v1::Tensor& description);

}  // namespace pixmill
