#include "server/rpc/service.h"

#include <spdlog/spdlog.h>

#include "server/rpc/transfers.h"
#include "server/rpc/wire.h"

namespace pixmill {
namespace {

// Also puts the error in the trailer, for clients that want its reason and step.
grpc::Status Answer(const Status& status, grpc::ServerContextBase& context) {
  if (status.ok()) return grpc::Status::OK;
  v1::Error error;
  error.set_code(status.raw_code());
  error.set_message(std::string(status.message()));
  error.set_reason(static_cast<v1::Error::Reason>(ReasonOf(status)));
  if (const std::optional<int> step = StepOf(status)) error.set_step(*step);
  context.AddTrailingMetadata("pixmill-error-bin", error.SerializeAsString());
  return {static_cast<grpc::StatusCode>(status.code()), error.message()};
}

Status Serialize(Reply reply, grpc::ByteBuffer& response) try {
  response = SerializeReply(std::move(reply));
  return OkStatus();
} catch (const std::bad_alloc&) {
  return NoHostMemory();
}

void LogFailure(const std::string& id, const Status& status) {
  spdlog::log(absl::IsInternal(status) ? spdlog::level::err : spdlog::level::debug,
              "request {} failed: {}", Quote(id), std::string(status.message()));
}

Status NoSharedMemory() { return absl::UnimplementedError("shared memory is not built yet"); }

}  // namespace

grpc::ServerUnaryReactor* Service::Run(grpc::CallbackServerContext* context,
                                       const grpc::ByteBuffer* request,
                                       grpc::ByteBuffer* response) {
  grpc::ServerUnaryReactor* reactor = context->DefaultReactor();
  const Time start = Clock::now();
  Metrics& metrics = engine_.metrics();
  metrics.BytesMoved(Metrics::Flow::kReceived, static_cast<int64_t>(request->Length()));
  const int device = engine_.LeastLoadedDevice();
  grpc::ByteBuffer buffer(*request);  // Shares the slices.
  StatusOr<Request> parsed = ParseRequest(buffer, engine_.device(device).host_allocator());

  auto finish = [&metrics, context, response, reactor, start,
                 id = parsed.ok() ? parsed->message.id() : ""](StatusOr<Reply> reply) {
    const Status status = reply.ok() ? Serialize(*std::move(reply), *response) : reply.status();
    if (status.ok()) {
      metrics.BytesMoved(Metrics::Flow::kSent, static_cast<int64_t>(response->Length()));
    } else {
      LogFailure(id, status);
    }
    metrics.RequestEnded(status.code(), Clock::now() - start);
    reactor->Finish(Answer(status, *context));
  };
  if (parsed.ok()) {
    parsed->device = device;
    engine_.Run(*std::move(parsed), std::move(finish));
  } else {
    finish(parsed.status());
  }
  return reactor;
}

grpc::Status Service::RunStream(
    grpc::ServerContext* context,
    grpc::ServerReaderWriter<v1::RunResponse, v1::RunRequest>* /*stream*/) {
  return Answer(absl::UnimplementedError("RunStream is not built yet; use Run"), *context);
}

grpc::Status Service::Upload(grpc::ServerContext* context,
                             grpc::ServerReader<v1::UploadRequest>* reader,
                             v1::UploadResponse* response) {
  StatusOr<std::string> handle = ReceiveTensor(engine_, *reader);
  if (handle.ok()) response->set_handle(*handle);
  return Answer(handle.status(), *context);
}

grpc::Status Service::Download(grpc::ServerContext* context, const v1::DownloadRequest* request,
                               grpc::ServerWriter<v1::DownloadResponse>* writer) {
  return Answer(SendTensor(engine_, request->handle(), *writer), *context);
}

grpc::Status Service::Release(grpc::ServerContext* /*context*/, const v1::ReleaseRequest* request,
                              v1::ReleaseResponse* /*response*/) {
  for (const std::string& handle : request->handles()) engine_.handles().Release(handle);
  return grpc::Status::OK;
}

grpc::Status Service::RegisterRegion(grpc::ServerContext* context,
                                     const v1::RegisterRegionRequest* /*request*/,
                                     v1::RegisterRegionResponse* /*response*/) {
  return Answer(NoSharedMemory(), *context);
}

grpc::Status Service::UnregisterRegion(grpc::ServerContext* context,
                                       const v1::UnregisterRegionRequest* /*request*/,
                                       v1::UnregisterRegionResponse* /*response*/) {
  return Answer(NoSharedMemory(), *context);
}

grpc::Status Service::Describe(grpc::ServerContext* /*context*/,
                               const v1::DescribeRequest* /*request*/,
                               v1::DescribeResponse* response) {
  response->set_version(PIXMILL_VERSION);
  for (int i = 0; i < engine_.device_count(); ++i) {
    const DeviceInfo& info = engine_.device(i).info();
    v1::Device& device = *response->add_devices();
    device.set_name(info.name);
    device.set_platform(info.platform);
    device.set_gpu(info.gpu);
    device.set_memory_bytes(info.memory_bytes);
    device.set_queues(static_cast<int32_t>(engine_.device(i).queues().size()));
    device.set_healthy(true);
  }
  const Limits& limits = engine_.limits();
  response->mutable_limits()->insert({
      {"max-request-bytes", limits.max_request_bytes},
      {"max-response-bytes", limits.max_response_bytes},
      {"max-tensor-bytes", limits.max_tensor_bytes},
      {"max-image-pixels", limits.max_image_pixels},
      {"max-steps", limits.max_steps},
      {"max-device-bytes", limits.max_device_bytes},
      {"max-held-bytes", limits.max_held_bytes},
      {"max-batch-size", engine_.batching().max_batch_size},
  });
  return grpc::Status::OK;
}

}  // namespace pixmill
