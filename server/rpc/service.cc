#include "server/rpc/service.h"

#include "server/rpc/errors.h"
#include "server/rpc/ordered_stream.h"
#include "server/rpc/transfers.h"
#include "server/rpc/wire.h"

namespace pixmill {
namespace {

using Call = RawService::Call;

// Larger ones are better copied by the core that has just read them.
constexpr size_t kLargestSmallRequest = 64 << 10;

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

void DescribeDaemon(const Gateway& gateway, v1::DescribeResponse& response) {
  response.set_version(PIXMILL_VERSION);
  const Fleet& fleet = gateway.engine().fleet();
  for (int i = 0; i < fleet.size(); ++i) {
    const DeviceInfo& info = fleet.info(i);
    v1::Device& device = *response.add_devices();
    device.set_name(info.name);
    device.set_platform(info.platform);
    device.set_gpu(info.gpu);
    device.set_memory_bytes(info.memory_bytes);
    device.set_queues(fleet.queues(i));
    device.set_healthy(fleet.station(i) != nullptr);
  }
  DescribeLimits(gateway.engine(), response);
  for (v1::PipelineInfo& pipeline : gateway.DescribePipelines()) {
    response.add_pipelines(pipeline.name());
    *response.add_pipeline_info() = std::move(pipeline);
  }
}

using Done = std::function<void(const std::string& id, StatusOr<grpc::ByteBuffer>)>;

// Empties `message`. Gives the bytes that the request holds.
int64_t Start(Gateway& gateway, grpc::ByteBuffer& message, const StatusOr<Caller>& caller,
              const Patience& patience, const Done& done) {
  const Time arrived = Clock::now();
  Metrics& metrics = gateway.engine().metrics();
  metrics.BytesMoved(Metrics::Flow::kReceived, static_cast<int64_t>(message.Length()));
  grpc::ByteBuffer taken;
  taken.Swap(&message);
  StatusOr<Request> request = caller.ok() ? ParseRequest(taken) : caller.status();
  if (!request.ok()) {
    gateway.Ended("", request.status(), arrived);
    done("", request.status());
    return 0;
  }
  request->caller = *caller;
  request->patience = patience;
  auto answer = [&metrics, done, id = request->message.id()](StatusOr<Reply> reply) {
    done(id, Serialize(std::move(reply), metrics));
  };
  return gateway.Run(*std::move(request), arrived, std::move(answer));
}

void AddRunMethods(RawService& service, Gateway& gateway) {
  service.AddUnaryCallback(
      "Run", [&gateway](grpc::CallbackServerContext& context, grpc::ByteBuffer& request,
                        grpc::ByteBuffer& response) {
        UnaryCall* call = UnaryCall::Start(gateway.unread_answers(), context);
        const auto start = [&gateway, &context, &request, &response, call] {
          Start(gateway, request, gateway.Identify(context), Gateway::PatienceOf(context),
                [&response, call](const std::string&, StatusOr<grpc::ByteBuffer> answer) {
                  if (answer.ok()) response.Swap(&*answer);
                  call->End(answer.status());
                });
        };
        if (request.Length() <= kLargestSmallRequest) {
          gateway.engine().OnWarmThread(start);
        } else {
          start();
        }
        return call;
      });

  const auto on_message = [&gateway](grpc::ByteBuffer& message, const Caller& caller,
                                     const Patience& patience, OrderedStream::Respond respond) {
    return Start(
        gateway, message, caller, patience,
        [respond = std::move(respond)](const std::string& id, StatusOr<grpc::ByteBuffer> answer) {
          respond(answer.ok() ? *answer : SerializeError(id, answer.status()));
        });
  };
  service.AddStreamCallback("RunStream",
                            [&gateway, on_message](grpc::CallbackServerContext& context) {
                              return OrderedStream::Serve(gateway, context, on_message);
                            });
}

void AddHandleMethods(RawService& service, Engine& engine) {
  service.AddBlocking("Upload", [&engine](const Call& call) { return ServeUpload(engine, call); });
  service.AddBlocking("Download",
                      [&engine](const Call& call) { return ServeDownload(engine, call); });
  service.AddQuick<v1::ReleaseRequest, v1::ReleaseResponse>(
      "Release", [&engine](const Caller& caller, const auto& request, auto&) {
        for (const std::string& handle : request.handles()) {
          engine.handles().Release(caller.owner, handle);
        }
        return OkStatus();
      });
}

void AddRegionMethods(RawService& service, Engine& engine) {
  service.AddBlocking<v1::RegisterRegionRequest, v1::RegisterRegionResponse>(
      "RegisterRegion", [&engine](const Call& call, const auto& request, auto& response) -> Status {
        ASSIGN_OR_RETURN(const std::string region,
                         engine.regions().Register(call.caller, request, engine.fleet()));
        response.set_region(region);
        return call.context.IsCancelled() ? engine.regions().Unregister(call.caller, region)
                                          : OkStatus();
      });
  service.AddBlocking<v1::UnregisterRegionRequest, v1::UnregisterRegionResponse>(
      "UnregisterRegion", [&engine](const Call& call, const auto& request, auto&) {
        return engine.regions().Unregister(call.caller, request.region());
      });
}

}  // namespace

std::shared_ptr<grpc::Service> MakeService(Gateway& gateway) {
  const auto service = std::make_shared<RawService>(gateway, kServiceName);
  AddRunMethods(*service, gateway);
  AddHandleMethods(*service, gateway.engine());
  AddRegionMethods(*service, gateway.engine());
  service->AddQuick<v1::DescribeRequest, v1::DescribeResponse>(
      "Describe", [&gateway](const Caller&, const auto&, auto& response) {
        DescribeDaemon(gateway, response);
        return OkStatus();
      });
  return service;
}

}  // namespace pixmill
