#include "server/rpc/service.h"

#include "server/rpc/errors.h"
#include "server/rpc/ordered_stream.h"
#include "server/rpc/transfers.h"
#include "server/rpc/wire.h"

namespace pixmill {
namespace {

StatusOr<grpc::ByteBuffer> Serialize(StatusOr<Reply> reply, Metrics& metrics) try {
  RETURN_IF_ERROR(reply.status());
  grpc::ByteBuffer buffer = SerializeReply(*std::move(reply));
  metrics.BytesMoved(Metrics::Flow::kSent, static_cast<int64_t>(buffer.Length()));
  return buffer;
} catch (const std::bad_alloc&) {
  return NoHostMemory();
}

grpc::ByteBuffer SerializeError(const std::string& id, const Status& status) {
  Reply reply;
  reply.message.set_id(id);
  *reply.message.mutable_error() = ToError(status);
  return SerializeReply(std::move(reply));
}

void DescribeLimits(const Engine& engine, v1::DescribeResponse& response) {
  const Limits& limits = engine.limits();
  response.mutable_limits()->insert({
      {"max-request-bytes", limits.max_request_bytes},
      {"max-response-bytes", limits.max_response_bytes},
      {"max-tensor-bytes", limits.max_tensor_bytes},
      {"max-image-pixels", limits.max_image_pixels},
      {"max-steps", limits.max_steps},
      {"max-work", limits.max_work},
      {"max-device-bytes", limits.max_device_bytes},
      {"max-held-bytes", limits.max_held_bytes},
      {"max-queued-bytes", limits.max_queued_bytes},
      {"max-handles", limits.max_handles},
      {"max-regions", limits.max_regions},
      {"max-region-bytes", limits.max_region_bytes},
      {"max-connections", limits.max_connections},
      {"max-streams", limits.max_streams},
      {"idle-seconds", limits.idle_seconds},
      {"max-batch-size", engine.batching().max_batch_size},
  });
}

}  // namespace

int64_t Service::Start(grpc::ByteBuffer& message, const StatusOr<Caller>& caller,
                       const Patience& patience, const Done& done) {
  const Time arrived = Clock::now();
  Metrics& metrics = engine_.metrics();
  metrics.BytesMoved(Metrics::Flow::kReceived, static_cast<int64_t>(message.Length()));
  grpc::ByteBuffer taken;
  taken.Swap(&message);
  StatusOr<Request> request = caller.ok() ? ParseRequest(taken) : caller.status();
  if (!request.ok()) {
    gateway_.Refused("", request.status(), arrived);
    done("", request.status());
    return 0;
  }
  request->caller = *caller;
  request->patience = patience;
  auto answer = [&metrics, done, id = request->message.id()](StatusOr<Reply> reply) {
    done(id, Serialize(std::move(reply), metrics));
  };
  return gateway_.Run(*std::move(request), arrived, std::move(answer));
}

grpc::ServerUnaryReactor* Service::Run(grpc::CallbackServerContext* context,
                                       const grpc::ByteBuffer* request,
                                       grpc::ByteBuffer* response) {
  grpc::ServerUnaryReactor* reactor = context->DefaultReactor();
  // Left as it is, gRPC's copy of the inputs would live until the answer is sent.
  Start(*const_cast<grpc::ByteBuffer*>(request), gateway_.Identify(*context),
        Gateway::PatienceOf(*context),
        [context, response, reactor](const std::string&, StatusOr<grpc::ByteBuffer> answer) {
          if (answer.ok()) response->Swap(&*answer);
          reactor->Finish(Answer(answer.status(), *context));
        });
  return reactor;
}

grpc::ServerBidiReactor<grpc::ByteBuffer, grpc::ByteBuffer>* Service::RunStream(
    grpc::CallbackServerContext* context) {
  return OrderedStream::Serve(
      gateway_, *context,
      [this](grpc::ByteBuffer& message, const Caller& caller, const Patience& patience,
             OrderedStream::Respond respond) {
        return Start(message, caller, patience,
                     [respond = std::move(respond)](const std::string& id,
                                                    StatusOr<grpc::ByteBuffer> answer) {
                       respond(answer.ok() ? *answer : SerializeError(id, answer.status()));
                     });
      });
}

grpc::Status Service::Serve(grpc::ServerContext& context,
                            const std::function<Status(const Caller&)>& work) try {
  const StatusOr<Caller> caller = gateway_.Identify(context);
  return Answer(caller.ok() ? work(*caller) : caller.status(), context);
} catch (const std::bad_alloc&) {
  return Answer(NoHostMemory(), context);
}

grpc::Status Service::Upload(grpc::ServerContext* context,
                             grpc::ServerReader<v1::UploadRequest>* reader,
                             v1::UploadResponse* response) {
  return Serve(*context, [&](const Caller& caller) -> Status {
    ASSIGN_OR_RETURN(*response->mutable_handle(), ReceiveTensor(engine_, caller, *reader));
    if (context->IsCancelled()) engine_.handles().Release(caller.owner, response->handle());
    return OkStatus();
  });
}

grpc::Status Service::Download(grpc::ServerContext* context, const v1::DownloadRequest* request,
                               grpc::ServerWriter<v1::DownloadResponse>* writer) {
  return Serve(*context, [&](const Caller& caller) {
    return SendTensor(engine_, caller, request->handle(), *writer);
  });
}

grpc::Status Service::Release(grpc::ServerContext* context, const v1::ReleaseRequest* request,
                              v1::ReleaseResponse* /*response*/) {
  return Serve(*context, [&](const Caller& caller) {
    for (const std::string& handle : request->handles()) {
      engine_.handles().Release(caller.owner, handle);
    }
    return OkStatus();
  });
}

grpc::Status Service::RegisterRegion(grpc::ServerContext* context,
                                     const v1::RegisterRegionRequest* request,
                                     v1::RegisterRegionResponse* response) {
  return Serve(*context, [&](const Caller& caller) -> Status {
    ASSIGN_OR_RETURN(*response->mutable_region(),
                     engine_.regions().Register(caller, *request, engine_.fleet()));
    return context->IsCancelled() ? engine_.regions().Unregister(caller, response->region())
                                  : OkStatus();
  });
}

grpc::Status Service::UnregisterRegion(grpc::ServerContext* context,
                                       const v1::UnregisterRegionRequest* request,
                                       v1::UnregisterRegionResponse* /*response*/) {
  return Serve(*context, [&](const Caller& caller) {
    return engine_.regions().Unregister(caller, request->region());
  });
}

grpc::Status Service::Describe(grpc::ServerContext* context, const v1::DescribeRequest* /*request*/,
                               v1::DescribeResponse* response) {
  return Serve(*context, [&](const Caller&) {
    response->set_version(PIXMILL_VERSION);
    const Fleet& fleet = engine_.fleet();
    for (int i = 0; i < fleet.size(); ++i) {
      const DeviceInfo& info = fleet.info(i);
      v1::Device& device = *response->add_devices();
      device.set_name(info.name);
      device.set_platform(info.platform);
      device.set_gpu(info.gpu);
      device.set_memory_bytes(info.memory_bytes);
      device.set_queues(fleet.queues(i));
      device.set_healthy(fleet.station(i) != nullptr);
    }
    DescribeLimits(engine_, *response);
    for (v1::PipelineInfo& pipeline : gateway_.DescribePipelines()) {
      response->add_pipelines(pipeline.name());
      *response->add_pipeline_info() = std::move(pipeline);
    }
    return OkStatus();
  });
}

}  // namespace pixmill
