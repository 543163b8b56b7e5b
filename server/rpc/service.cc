#include "server/rpc/service.h"

#include "server/rpc/batch_wire.h"
#include "server/rpc/errors.h"
#include "server/rpc/ordered_stream.h"
#include "server/rpc/transfers.h"
#include "server/rpc/wire.h"

namespace pixmill {
namespace {

using Call = RawService::Call;

// Larger ones are better copied by the core that has just read them.
constexpr size_t kLargestSmallRequest = 64 << 10;

template <typename AnyReply>
StatusOr<grpc::ByteBuffer> Serialize(StatusOr<AnyReply> reply, Metrics& metrics) try {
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
    if (info.imports_memory) device.set_uuid(info.uuid);
    device.set_healthy(fleet.station(i) != nullptr);
  }
  DescribeLimits(gateway.engine(), response);
  for (v1::PipelineInfo& pipeline : gateway.DescribePipelines()) {
    response.add_pipelines(pipeline.name());
    *response.add_pipeline_info() = std::move(pipeline);
  }
}

using Undo = std::function<void()>;
using Done = std::function<void(const std::string& id, StatusOr<grpc::ByteBuffer>, Undo)>;

// Releases the reply's handles, which nobody else can if it does not arrive. Empty if it has none.
Undo UndoOf(const StatusOr<Reply>& reply, HandleTable& handles, const std::string& owner) {
  if (!reply.ok()) return nullptr;
  std::vector<std::string> made;
  for (const v1::Tensor& output : reply->message.outputs()) {
    if (output.has_handle()) made.push_back(output.handle());
  }
  if (made.empty()) return nullptr;
  return [&handles, owner, made] {
    for (const std::string& handle : made) handles.Release(owner, handle);
  };
}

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
    done("", request.status(), nullptr);
    return 0;
  }
  request->caller = *caller;
  request->patience = patience;
  auto answer = [&engine = gateway.engine(), done, id = request->message.id(),
                 owner = caller->owner](StatusOr<Reply> reply) {
    Undo undo = UndoOf(reply, engine.handles(), owner);
    StatusOr<grpc::ByteBuffer> buffer = Serialize(std::move(reply), engine.metrics());
    if (!buffer.ok() && undo) std::exchange(undo, nullptr)();
    done(id, std::move(buffer), std::move(undo));
  };
  return gateway.Run(*std::move(request), arrived, std::move(answer));
}

void AddRunMethods(RawService& service, Gateway& gateway) {
  service.AddUnaryCallback("Run", [&gateway](grpc::CallbackServerContext& context,
                                             grpc::ByteBuffer& request,
                                             grpc::ByteBuffer& response) {
    UnaryCall* call = UnaryCall::Start(gateway.unread_answers(), context);
    const auto start = [&gateway, &context, &request, &response, call] {
      Start(gateway, request, gateway.Identify(context), Gateway::PatienceOf(context),
            [&response, call](const std::string&, StatusOr<grpc::ByteBuffer> answer, Undo undo) {
              if (answer.ok()) response.Swap(&*answer);
              call->End(answer.status(), std::move(undo));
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
    return Start(gateway, message, caller, patience,
                 [respond = std::move(respond)](const std::string& id,
                                                StatusOr<grpc::ByteBuffer> answer, Undo undo) {
                   respond(answer.ok() ? *answer : SerializeError(id, answer.status()),
                           std::move(undo));
                 });
  };
  service.AddStreamCallback("RunStream",
                            [&gateway, on_message](grpc::CallbackServerContext& context) {
                              return OrderedStream::Serve(gateway, context, on_message);
                            });
}

// Empties `message`.
StatusOr<BatchRequest> ReadBatch(Gateway& gateway, grpc::ByteBuffer& message,
                                 const grpc::CallbackServerContext& context) try {
  grpc::ByteBuffer taken;
  taken.Swap(&message);
  Engine& engine = gateway.engine();
  const auto length = static_cast<int64_t>(taken.Length());
  engine.metrics().BytesMoved(Metrics::Flow::kReceived, length);
  ASSIGN_OR_RETURN(const Caller caller, gateway.Identify(context));
  // Its priority is not known yet, so only a full daemon refuses it here.
  auto ticket = engine.IssueTicket(caller, Priority::kHigh);
  RETURN_IF_ERROR(ticket->Resize(length));
  ASSIGN_OR_RETURN(const std::shared_ptr<Station> station, engine.fleet().LeastLoaded());
  ASSIGN_OR_RETURN(BatchRequest request,
                   ParseBatchRequest(taken, station->device->host_allocator()));
  request.ticket = std::move(ticket);
  request.common.caller = caller;
  request.common.patience = Gateway::PatienceOf(context);
  // Inline bytes are in that device's pinned memory by now.
  if (taken.Length() > kLargestSmallRequest) request.common.device = station->index;
  return request;
} catch (const std::bad_alloc&) {
  return NoHostMemory();
}

void AddBatchMethod(RawService& service, Gateway& gateway) {
  service.AddUnaryCallback(
      "RunBatch", [&gateway](grpc::CallbackServerContext& context, grpc::ByteBuffer& message,
                             grpc::ByteBuffer& response) {
        UnaryCall* call = UnaryCall::Start(gateway.unread_answers(), context);
        const Time arrived = Clock::now();
        StatusOr<BatchRequest> request = ReadBatch(gateway, message, context);
        if (!request.ok()) {
          gateway.Ended("", request.status(), arrived);
          call->End(request.status());
          return call;
        }
        gateway.RunBatch(*std::move(request), arrived,
                         [&gateway, &response, call](StatusOr<BatchReply> reply) {
                           auto answer = Serialize(std::move(reply), gateway.engine().metrics());
                           if (answer.ok()) response.Swap(&*answer);
                           call->End(answer.status());
                         });
        return call;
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

void AddRegionMethods(RawService& service, Engine& engine,
                      const std::vector<std::string>& descriptor_sockets) {
  service.AddQuick<v1::ReserveRegionRequest, v1::ReserveRegionResponse>(
      "ReserveRegion",
      [&engine, descriptor_sockets](const Caller& caller, const auto& request,
                                    auto& response) -> Status {
        ASSIGN_OR_RETURN(*response.mutable_region(),
                         engine.regions().Reserve(caller, request, engine.fleet()));
        response.mutable_sockets()->Assign(descriptor_sockets.begin(), descriptor_sockets.end());
        return OkStatus();
      });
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

std::shared_ptr<grpc::Service> MakeService(Gateway& gateway,
                                           const std::vector<std::string>& descriptor_sockets) {
  const auto service = std::make_shared<RawService>(gateway, kServiceName);
  AddRunMethods(*service, gateway);
  AddBatchMethod(*service, gateway);
  AddHandleMethods(*service, gateway.engine());
  AddRegionMethods(*service, gateway.engine(), descriptor_sockets);
  service->AddQuick<v1::DescribeRequest, v1::DescribeResponse>(
      "Describe", [&gateway](const Caller&, const auto&, auto& response) {
        DescribeDaemon(gateway, response);
        return OkStatus();
      });
  return service;
}

}  // namespace pixmill
