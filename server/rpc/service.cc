#include "server/rpc/service.h"

#include "server/rpc/batch_wire.h"
#include "server/rpc/errors.h"
#include "server/rpc/ordered_stream.h"
#include "server/rpc/probe.h"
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
  metrics.BytesMoved(Metrics::Direction::kSent, static_cast<int64_t>(buffer.Length()));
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
int64_t Start(Gateway& gateway, grpc::ByteBuffer& message, RequestRecord record, const Done& done) {
  const StatusOr<Caller>& caller = record.caller;
  Metrics& metrics = gateway.engine().metrics();
  metrics.BytesMoved(Metrics::Direction::kReceived, static_cast<int64_t>(message.Length()));
  grpc::ByteBuffer taken;
  taken.Swap(&message);
  StatusOr<Request> request = caller.ok() ? ParseRequest(taken) : caller.status();
  if (!request.ok()) {
    gateway.Ended(record, request.status());
    done("", request.status(), nullptr);
    return 0;
  }
  request->caller = *caller;
  request->stop_condition = record.stop_condition;
  auto answer = [&engine = gateway.engine(), done, id = request->message.id(),
                 owner = caller->owner](StatusOr<Reply> reply) {
    Undo undo = UndoOf(reply, engine.handles(), owner);
    StatusOr<grpc::ByteBuffer> buffer = Serialize(std::move(reply), engine.metrics());
    if (!buffer.ok() && undo) std::exchange(undo, nullptr)();
    done(id, std::move(buffer), std::move(undo));
  };
  return gateway.Run(*std::move(request), std::move(record), std::move(answer));
}

void AddRunMethods(RawService& service, Gateway& gateway) {
  service.AddUnaryCallback("Run", [&gateway](UnaryCall* call, RequestRecord record,
                                             grpc::ByteBuffer& request,
                                             grpc::ByteBuffer& response) {
    auto start = [&gateway, record = std::move(record), &request, &response, call]() mutable {
      Start(gateway, request, std::move(record),
            [&response, call](const std::string&, StatusOr<grpc::ByteBuffer> answer, Undo undo) {
              if (answer.ok()) response.Swap(&*answer);
              call->End(answer.status(), std::move(undo));
            });
    };
    if (request.Length() <= kLargestSmallRequest) {
      gateway.engine().OnWarmThread(std::move(start));
    } else {
      start();
    }
  });

  service.AddStream("RunStream", [&gateway](grpc::ByteBuffer& message, RequestRecord record,
                                            OrderedStream::Respond respond) {
    return Start(gateway, message, std::move(record),
                 [respond = std::move(respond)](const std::string& id,
                                                StatusOr<grpc::ByteBuffer> answer, Undo undo) {
                   respond(answer.ok() ? *answer : SerializeError(id, answer.status()),
                           std::move(undo));
                 });
  });
}

// Empties `message`.
StatusOr<BatchRequest> ReadBatch(Gateway& gateway, grpc::ByteBuffer& message,
                                 const RequestRecord& record) try {
  grpc::ByteBuffer taken;
  taken.Swap(&message);
  const auto length = static_cast<int64_t>(taken.Length());
  gateway.engine().metrics().BytesMoved(Metrics::Direction::kReceived, length);
  ASSIGN_OR_RETURN(const Caller caller, record.caller);
  ASSIGN_OR_RETURN(Gateway::Arrival arrival, gateway.Admit(caller, length));
  ASSIGN_OR_RETURN(BatchRequest request,
                   ParseBatchRequest(taken, arrival.worker->device->host_allocator()));
  request.ticket = std::move(arrival.ticket);
  request.common.caller = caller;
  request.common.stop_condition = record.stop_condition;
  // Inline bytes are in that device's pinned memory by now.
  if (taken.Length() > kLargestSmallRequest) request.common.device = arrival.worker->index;
  return request;
} catch (const std::bad_alloc&) {
  return NoHostMemory();
}

void AddBatchMethod(RawService& service, Gateway& gateway) {
  service.AddUnaryCallback(
      "RunBatch", [&gateway](UnaryCall* call, RequestRecord record, grpc::ByteBuffer& message,
                             grpc::ByteBuffer& response) {
        StatusOr<BatchRequest> request = ReadBatch(gateway, message, record);
        if (!request.ok()) {
          gateway.Ended(record, request.status());
          return call->End(request.status());
        }
        gateway.RunBatch(*std::move(request), std::move(record),
                         [&gateway, &response, call](StatusOr<BatchReply> reply) {
                           auto answer = Serialize(std::move(reply), gateway.engine().metrics());
                           if (answer.ok()) response.Swap(&*answer);
                           call->End(answer.status());
                         });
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

std::shared_ptr<grpc::Service> MakeService(Gateway& gateway, OpenCalls& calls,
                                           const std::vector<std::string>& descriptor_sockets) {
  const auto service = std::make_shared<RawService>(gateway, calls, kServiceName);
  AddRunMethods(*service, gateway);
  AddBatchMethod(*service, gateway);
  AddProbeMethod(*service, gateway);
  AddHandleMethods(*service, gateway.engine());
  AddRegionMethods(*service, gateway.engine(), descriptor_sockets);
  service->AddQuick<v1::DescribeRequest, v1::DescribeResponse>(
      "Describe", [&gateway](const Caller&, const auto&, auto& response) {
        response = gateway.Describe();
        return OkStatus();
      });
  return service;
}

}  // namespace pixmill
