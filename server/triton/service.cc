#include "server/triton/service.h"

#include "server/rpc/errors.h"
#include "server/rpc/ordered_stream.h"
#include "server/rpc/raw_service.h"
#include "server/triton/infer_runner.h"
#include "server/triton/models.h"

namespace pixmill::triton {
namespace {

using grpc::ByteBuffer;
using inference::Empty;
using inference::ModelName;
using inference::RegionName;

class Service final : public RawService {
 public:
  Service(Gateway& gateway, OpenCalls& calls, const PipelineSet& pipelines,
          std::function<bool()> ready);

 private:
  enum class Kind { kQuick, kBlocking, kWithoutToken };

  template <typename In, typename Out>
  void Add(const char* name, Status (Service::*method)(const Caller&, const In&, Out&),
           Kind kind = Kind::kQuick) {
    if (kind == Kind::kBlocking) {
      return AddBlocking<In, Out>(name, [this, method](const Call& call, const In& in, Out& out) {
        return (this->*method)(call.caller, in, out);
      });
    }
    AddQuick<In, Out>(name, std::bind_front(method, this),
                      kind == Kind::kWithoutToken ? Access::kOpen : Access::kWithToken);
  }

  Status Live(const Caller&, const Empty&, inference::Liveness& out);
  Status Ready(const Caller&, const Empty&, inference::Readiness& out);
  Status Metadata(const Caller&, const Empty&, inference::ServerMetadataResponse& out);
  Status ModelReady(const Caller&, const ModelName& in, inference::Readiness& out);
  Status ModelMetadata(const Caller&, const ModelName& in, inference::ModelMetadataResponse& out);
  Status ModelConfig(const Caller&, const ModelName& in, inference::ModelConfigResponse& out);
  Status ModelStatistics(const Caller&, const ModelName& in,
                         inference::ModelStatisticsResponse& out);
  Status Index(const Caller&, const inference::RepositoryIndexRequest& in,
               inference::RepositoryIndexResponse& out);
  Status Register(const Caller& caller, const inference::Region& in, Empty&);
  Status Unregister(const Caller& caller, const RegionName& in, Empty&);
  Status ListRegions(const Caller& caller, const RegionName& in, inference::Regions& out);
  Status NoCudaRegions(const Caller&, const RegionName& in, Empty&);

  void Infer(UnaryCall* call, RequestRecord record, ByteBuffer& in, ByteBuffer& out);
  int64_t StreamInfer(ByteBuffer& message, RequestRecord record, OrderedStream::Respond respond);
  ByteBuffer Counted(ByteBuffer response);

  Gateway& gateway_;
  const PipelineSet& pipelines_;
  const std::function<bool()> ready_;
  NamedRegions regions_;
  Statistics statistics_;
  InferRunner runner_;
};

Service::Service(Gateway& gateway, OpenCalls& calls, const PipelineSet& pipelines,
                 std::function<bool()> ready)
    : RawService(gateway, calls, kServiceName),
      gateway_(gateway),
      pipelines_(pipelines),
      ready_(std::move(ready)),
      regions_(gateway.engine()),
      runner_(gateway, pipelines, regions_, statistics_) {
  Add("ServerLive", &Service::Live, Kind::kWithoutToken);
  Add("ServerReady", &Service::Ready, Kind::kWithoutToken);
  Add("ServerMetadata", &Service::Metadata);
  Add("ModelReady", &Service::ModelReady);
  Add("ModelMetadata", &Service::ModelMetadata);
  Add("ModelConfig", &Service::ModelConfig);
  Add("ModelStatistics", &Service::ModelStatistics);
  Add("RepositoryIndex", &Service::Index);
  Add("SystemSharedMemoryRegister", &Service::Register, Kind::kBlocking);
  Add("SystemSharedMemoryUnregister", &Service::Unregister, Kind::kBlocking);
  Add("SystemSharedMemoryStatus", &Service::ListRegions);
  Add("CudaSharedMemoryUnregister", &Service::NoCudaRegions);
  Add("CudaSharedMemoryStatus", &Service::NoCudaRegions);
  AddUnaryCallback("ModelInfer", std::bind_front(&Service::Infer, this));
  AddStream("ModelStreamInfer", std::bind_front(&Service::StreamInfer, this));
}

Status Service::Live(const Caller&, const Empty&, inference::Liveness& out) {
  out.set_live(true);
  return OkStatus();
}

Status Service::Ready(const Caller&, const Empty&, inference::Readiness& out) {
  out.set_ready(ready_());
  return OkStatus();
}

Status Service::Metadata(const Caller&, const Empty&, inference::ServerMetadataResponse& out) {
  out.set_name("pixmill");
  out.set_version(PIXMILL_VERSION);
  for (const char* extension :
       {"model_configuration", "schedule_policy", "statistics", "system_shared_memory"}) {
    out.add_extensions(extension);
  }
  return OkStatus();
}

Status Service::ModelReady(const Caller&, const ModelName& in, inference::Readiness& out) {
  out.set_ready(FindModel(pipelines_, in.name(), in.version()).ok());
  return OkStatus();
}

Status Service::ModelMetadata(const Caller&, const ModelName& in,
                              inference::ModelMetadataResponse& out) {
  ASSIGN_OR_RETURN(const auto model, FindModel(pipelines_, in.name(), in.version()));
  out = MetadataOf(model->info());
  return OkStatus();
}

Status Service::ModelConfig(const Caller&, const ModelName& in,
                            inference::ModelConfigResponse& out) {
  ASSIGN_OR_RETURN(const auto model, FindModel(pipelines_, in.name(), in.version()));
  out = ConfigOf(model->info(), gateway_.engine().batching().delay / std::chrono::microseconds(1));
  return OkStatus();
}

Status Service::ModelStatistics(const Caller&, const ModelName& in,
                                inference::ModelStatisticsResponse& out) {
  if (!in.name().empty()) RETURN_IF_ERROR(FindModel(pipelines_, in.name(), in.version()).status());
  const auto entries = pipelines_.entries();
  for (const auto& [name, entry] : *entries) {
    if (entry.serving == nullptr || (!in.name().empty() && name != in.name())) continue;
    auto& model = *out.add_model_stats();
    model.set_name(name);
    model.set_version(kModelVersion);
    statistics_.Report(name, model);
  }
  return OkStatus();
}

Status Service::Index(const Caller&, const inference::RepositoryIndexRequest& in,
                      inference::RepositoryIndexResponse& out) {
  const auto entries = pipelines_.entries();
  for (const auto& [name, entry] : *entries) {
    if (in.ready() && entry.serving == nullptr) continue;
    auto& model = *out.add_models();
    model.set_name(name);
    model.set_version(kModelVersion);
    model.set_state(entry.serving != nullptr ? "READY" : "UNAVAILABLE");
    model.set_reason(std::string(entry.fault.message()));
  }
  return OkStatus();
}

Status Service::Register(const Caller& caller, const inference::Region& in, Empty&) {
  return regions_.Register(caller, in);
}

Status Service::Unregister(const Caller& caller, const RegionName& in, Empty&) {
  return regions_.Unregister(caller, in.name());
}

Status Service::ListRegions(const Caller& caller, const RegionName& in, inference::Regions& out) {
  ASSIGN_OR_RETURN(out, regions_.List(caller, in.name()));
  return OkStatus();
}

Status Service::NoCudaRegions(const Caller&, const RegionName& in, Empty&) {
  if (in.name().empty()) return OkStatus();
  return absl::UnimplementedError("CUDA shared memory is not supported; use system shared memory");
}

ByteBuffer Service::Counted(ByteBuffer response) {
  gateway_.engine().metrics().BytesMoved(Metrics::Direction::kSent,
                                         static_cast<int64_t>(response.Length()));
  return response;
}

void Service::Infer(UnaryCall* call, RequestRecord record, ByteBuffer& in, ByteBuffer& out) {
  if (!record.caller.ok()) {
    gateway_.Ended(record, record.caller.status());
    return call->End(record.caller.status());
  }
  runner_.Start(in, std::move(record),
                [this, &out, call](const std::string&, StatusOr<InferResponse> answer) {
                  const Status status = answer.status();
                  if (status.ok()) out = Counted(SerializeResponse(*std::move(answer)));
                  call->End(status);
                });
}

int64_t Service::StreamInfer(ByteBuffer& message, RequestRecord record,
                             OrderedStream::Respond respond) {
  return runner_.Start(
      message, std::move(record),
      [this, respond = std::move(respond)](const std::string& id, StatusOr<InferResponse> answer) {
        respond(answer.ok() ? Counted(SerializeStreamResponse(*std::move(answer)))
                            : SerializeStreamError(id, answer.status()),
                nullptr);
      });
}

}  // namespace

std::shared_ptr<grpc::Service> MakeService(Gateway& gateway, OpenCalls& calls,
                                           const PipelineSet& pipelines,
                                           std::function<bool()> ready) {
  return std::make_shared<Service>(gateway, calls, pipelines, std::move(ready));
}

}  // namespace pixmill::triton
