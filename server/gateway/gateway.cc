#include "server/gateway/gateway.h"

#include <map>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "server/gateway/logging.h"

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

void Count(Metrics& metrics, const std::string& id, const Status& status, Time arrived) {
  const Duration duration = Clock::now() - arrived;
  metrics.RequestEnded(status.code(), duration);
  LogRequest(id, status, duration);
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
  RETURN_IF_ERROR(Recheck(caller));
  return caller;
}

Status Gateway::Recheck(const Caller& caller) const {
  if (tokens_ == nullptr || tokens_->Admits(caller.owner)) return OkStatus();
  return absl::UnauthenticatedError("the token is not in the daemon's token-file");
}

void Gateway::EndWhatWasWithdrawn() {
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
std::optional<Done> Gateway::Prepare(Call& call, const v1::RunRequest& message, Time arrived,
                                     Done done) {
  // The engine refuses any name that is left.
  if (!message.pipeline().empty() && message.steps().empty()) {
    if (const Status status = pipelines_.Expand(call); !status.ok()) {
      Ended(message.id(), status, arrived);
      done(status);
      return std::nullopt;
    }
  }
  return [&metrics = engine_.metrics(), id = message.id(), arrived,
          done = std::move(done)](auto reply) {
    Count(metrics, id, reply.status(), arrived);
    done(std::move(reply));
  };
}

int64_t Gateway::Run(Request request, Time arrived, Engine::Done done) {
  auto counted = Prepare(request, request.message, arrived, std::move(done));
  return counted ? engine_.Run(std::move(request), *std::move(counted)) : 0;
}

void Gateway::RunBatch(BatchRequest request, Time arrived, Engine::BatchDone done) {
  auto counted = Prepare(request, request.common.message, arrived, std::move(done));
  if (counted) engine_.RunBatch(std::move(request), *std::move(counted));
}

void Gateway::Ended(const std::string& id, const Status& status, Time arrived) {
  Count(engine_.metrics(), id, status, arrived);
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
  return response;
}

}  // namespace pixmill
