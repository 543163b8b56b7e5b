#include "server/gateway/gateway.h"

#include <map>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "server/engine/forecast.h"

namespace pixmill {
namespace {

// Empty if there is none.
std::string_view BearerToken(std::string_view authorization) {
  constexpr absl::string_view kScheme = "Bearer ";
  const absl::string_view value(authorization.data(), authorization.size());
  if (!absl::StartsWithIgnoreCase(value, kScheme)) return {};
  const absl::string_view token = absl::StripAsciiWhitespace(value.substr(kScheme.size()));
  return {token.data(), token.size()};
}

Status UnknownToken() {
  return absl::UnauthenticatedError("the token is not in the daemon's token-file");
}

// A result that nobody waits for is no success, and a client that times out is seen to cancel.
Status AsTheClientSawIt(const RequestRecord& record, Status status, Time now) {
  if (!status.ok() && !absl::IsCancelled(status)) return status;
  const auto& [deadline, cancelled] = record.stop_condition;
  if (status.ok() && cancelled && cancelled()) {
    status = absl::CancelledError("the client left before its answer was ready");
  }
  if (deadline == Time::max() || !RanOutOfTime(record.arrived, deadline, status, now))
    return status;
  return absl::DeadlineExceededError("the client's deadline passed before its answer was ready");
}

Metrics::RequestLabels LabelsOf(const RequestRecord& record) {
  Metrics::RequestLabels labels{record.method, Breakdown::kUnknown, Breakdown::kUnknown};
  if (record.pipeline) labels.pipeline = *record.pipeline;
  // No pipeline's name starts so, and a client must not pass its request off as another kind.
  if (labels.pipeline.starts_with('(')) labels.pipeline = Breakdown::kUnknown;
  if (labels.pipeline.empty()) labels.pipeline = Metrics::kOwnSteps;
  if (record.caller.ok()) labels.token = record.caller->token_name;
  if (labels.token.empty()) labels.token = Metrics::kUnnamedToken;
  return labels;
}

void NoteItems(const Reply& /*reply*/, RequestRecord& /*record*/) {}

void NoteItems(const BatchReply& reply, RequestRecord& record) {
  record.failed_items = std::ssize(reply.errors);
  record.items = std::ssize(reply.placements) + record.failed_items;
  if (reply.errors.empty()) return;
  const auto& [item, error] = *reply.errors.begin();
  record.first_item_error = Within(StrCat("item ", item), error);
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

Gateway::Gateway(Engine& engine, const Tokens* tokens, const PipelineCatalog& pipelines,
                 const RequestLogOptions& log)
    : engine_(engine), tokens_(tokens), pipelines_(pipelines), log_(log) {
  if (tokens_ != nullptr) engine_.metrics().SetTokenNames(tokens_->names());
}

StatusOr<Caller> Gateway::Identify(const Peer& peer) const {
  Caller caller{.client = std::hash<std::string_view>()(peer.address), .local = peer.local};
  if (tokens_ == nullptr) return caller;
  const std::string_view token = BearerToken(peer.authorization);
  if (token.empty()) {
    return absl::UnauthenticatedError(
        "this daemon needs a token, in the metadata or header \"authorization: Bearer TOKEN\"");
  }
  caller.owner = Tokens::OwnerOf(token);
  // A proxy brings many tokens' calls over one connection.
  caller.client ^= std::hash<std::string>()(caller.owner);
  std::optional<std::string> name = tokens_->NameOf(caller.owner);
  if (!name) return UnknownToken();
  caller.token_name = *std::move(name);
  return caller;
}

Status Gateway::Recheck(const Caller& caller) const {
  return tokens_ == nullptr || tokens_->Admits(caller.owner) ? OkStatus() : UnknownToken();
}

void Gateway::FollowTokens() {
  engine_.metrics().SetTokenNames(tokens_->names());
  std::map<std::string, bool> verdicts;  // Few owners have many handles.
  const auto withdrawn = [&](const std::string& owner) {
    const auto [verdict, is_new] = verdicts.try_emplace(owner);
    if (is_new) verdict->second = !tokens_->Admits(owner);
    return verdict->second;
  };
  engine_.handles().EndIfOwner(withdrawn);
  engine_.regions().EndIfOwner(withdrawn);
}

StatusOr<Gateway::Arrival> Gateway::Admit(const Caller& caller, int64_t bytes) {
  // Its priority is not known yet, so only a full daemon refuses it here.
  Arrival arrival{.ticket = engine_.IssueTicket(caller, Priority::kHigh)};
  RETURN_IF_ERROR(arrival.ticket->Resize(bytes));
  ASSIGN_OR_RETURN(arrival.worker, engine_.fleet().LeastLoaded());
  return arrival;
}

template <typename Call, typename Done>
std::optional<Done> Gateway::Prepare(Call& call, Request& common, RequestRecord record, Done done) {
  const v1::RunRequest& message = common.message;
  record.message_id = message.id();
  if (!record.pipeline) record.pipeline = message.pipeline();
  record.usage = common.usage = std::make_shared<Usage>();
  // The engine refuses any name that is left.
  if (!message.pipeline().empty() && message.steps().empty()) {
    if (const Status status = pipelines_.Expand(call); !status.ok()) {
      Ended(record, status);
      done(status);
      return std::nullopt;
    }
  }
  return [this, record = std::move(record), done = std::move(done)](auto reply) mutable {
    if (reply.ok()) NoteItems(*reply, record);
    Ended(record, reply.status());
    done(std::move(reply));
  };
}

int64_t Gateway::Run(Request request, RequestRecord record, Engine::Done done) {
  auto counted = Prepare(request, request, std::move(record), std::move(done));
  return counted ? engine_.Run(std::move(request), *std::move(counted)) : 0;
}

void Gateway::RunBatch(BatchRequest request, RequestRecord record, Engine::BatchDone done) {
  auto counted = Prepare(request, request.common, std::move(record), std::move(done));
  if (counted) engine_.RunBatch(std::move(request), *std::move(counted));
}

void Gateway::Ended(const RequestRecord& record, const Status& status) {
  const Time now = Clock::now();
  const Status seen = AsTheClientSawIt(record, status, now);
  RequestTotals totals{.code = seen.code(), .duration = now - record.arrived};
  if (seen.ok()) totals.items = record.items > 0 ? record.items - record.failed_items : 1;
  if (record.usage != nullptr) {
    totals.device_time = record.usage->device_time();
    totals.codec_time = record.usage->codec_time();
  }
  // This is how a client learns how much shared memory its batch needs.
  totals.is_trial = std::string_view(record.method) == "RunBatch" && !NeededBytesOf(seen).empty();
  engine_.metrics().RequestEnded(LabelsOf(record), totals);
  if (!totals.is_trial) log_.Write(record, seen, now);
}

void Gateway::LogIfFailed(const RequestRecord& record, const Status& status) {
  if (!status.ok()) log_.Write(record, status, Clock::now());
}

v1::DescribeResponse Gateway::Describe() const {
  v1::DescribeResponse response;
  response.set_version(PIXMILL_VERSION);
  const Fleet& fleet = engine_.fleet();
  for (int i = 0; i < fleet.size(); ++i) {
    const DeviceInfo& info = fleet.info(i);
    v1::Device& device = *response.add_devices();
    device.set_name(info.name);
    device.set_platform(info.platform);
    device.set_gpu(info.gpu);
    device.set_memory_bytes(info.memory_bytes);
    device.set_queues(fleet.queues(i));
    if (info.imports_memory) device.set_uuid(info.uuid);
    device.set_healthy(fleet.worker(i) != nullptr);
  }
  DescribeLimits(engine_, response);
  for (v1::PipelineInfo& pipeline : pipelines_.Describe()) {
    response.add_pipelines(pipeline.name());
    *response.add_pipeline_info() = std::move(pipeline);
  }
  const std::map<std::string, std::string> faults = pipelines_.Faults();
  response.mutable_broken_pipelines()->insert(faults.begin(), faults.end());
  return response;
}

}  // namespace pixmill
