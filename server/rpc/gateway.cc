#include "server/rpc/gateway.h"

#include <map>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "server/rpc/listener.h"
#include "server/rpc/logging.h"
#include "server/rpc/ordered_stream.h"
#include "server/rpc/tokens.h"

namespace pixmill {
namespace {

// Empty if there is none.
std::string_view BearerToken(const grpc::ServerContextBase& context) {
  constexpr absl::string_view kScheme = "Bearer ";
  const auto found = context.client_metadata().find("authorization");
  if (found == context.client_metadata().end()) return {};
  const absl::string_view value(found->second.data(), found->second.size());
  if (!absl::StartsWithIgnoreCase(value, kScheme)) return {};
  const absl::string_view token = absl::StripAsciiWhitespace(value.substr(kScheme.size()));
  return {token.data(), token.size()};
}

void Count(Metrics& metrics, const std::string& id, const Status& status, Time arrived) {
  const Duration duration = Clock::now() - arrived;
  metrics.RequestEnded(status.code(), duration);
  LogRequest(id, status, duration);
}

}  // namespace

StatusOr<Caller> Gateway::Identify(const grpc::ServerContextBase& context) const {
  const std::string peer = context.peer();
  Caller caller{.client = std::hash<std::string>()(peer), .local = IsLocalPeer(peer)};
  if (tokens_ == nullptr) return caller;
  const std::string_view token = BearerToken(context);
  if (token.empty()) {
    return absl::UnauthenticatedError(
        "this daemon needs a token, in the metadata \"authorization: Bearer TOKEN\"");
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
  for (const auto& stream : OpenStreams()) stream->EndIfWithdrawn();
  engine_.handles().EndIfOwner(withdrawn);
  engine_.regions().EndIfOwner(withdrawn);
}

Patience Gateway::PatienceOf(const grpc::CallbackServerContext& context) {
  Patience patience{.cancelled = [&context] { return context.IsCancelled(); }};
  const auto left = context.deadline() - std::chrono::system_clock::now();
  if (left < std::chrono::years(1)) patience.deadline = Clock::now() + left;
  return patience;
}

template <typename Call, typename Done>
std::optional<Done> Gateway::Prepare(Call& call, const v1::RunRequest& message, Time arrived,
                                     Done done) {
  // The engine refuses any name that is left.
  if (pipelines_ != nullptr && !message.pipeline().empty() && message.steps().empty()) {
    if (const Status status = pipelines_->Expand(call); !status.ok()) {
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

std::vector<v1::PipelineInfo> Gateway::DescribePipelines() const {
  return pipelines_ == nullptr ? std::vector<v1::PipelineInfo>() : pipelines_->Describe();
}

bool Gateway::AddStream(std::shared_ptr<OrderedStream> stream) {
  const std::lock_guard lock(mutex_);
  streams_.insert(std::move(stream));
  return !ending_;
}

void Gateway::RemoveStream(const std::shared_ptr<OrderedStream>& stream) {
  const std::lock_guard lock(mutex_);
  streams_.erase(stream);
}

std::set<std::shared_ptr<OrderedStream>> Gateway::OpenStreams() {
  const std::lock_guard lock(mutex_);
  return streams_;
}

void Gateway::CancelStalled(Time time) {
  blocking_calls_.CancelWaitingSince(time);
  if (engine_.queued_bytes() < engine_.limits().max_queued_bytes / 3) return;
  unread_answers_.CancelSentBefore(time);
  // The lock keeps each stream's call alive.
  const std::lock_guard lock(mutex_);
  for (const auto& stream : streams_) stream->CancelIfWritingSince(time);
}

bool Gateway::idle() {
  const std::lock_guard lock(mutex_);
  return streams_.empty() && blocking_calls_.empty() && engine_.queued_bytes() == 0;
}

void Gateway::EndStreams() {
  {
    const std::lock_guard lock(mutex_);
    ending_ = true;
  }
  for (const auto& stream : OpenStreams()) stream->End(OrderedStream::Stopping());
}

}  // namespace pixmill
