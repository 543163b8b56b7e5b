#include "pixmill/client/internal/session.h"

#include <algorithm>
#include <optional>
#include <thread>
#include <utility>

#include "grpcpp/alarm.h"
#include "pixmill/client/error.h"

namespace pixmill::client::internal {
namespace {

constexpr char kRun[] = "/pixmill.v1.Pixmill/Run";
constexpr char kRelease[] = "/pixmill.v1.Pixmill/Release";

// Unlike a sleep, this lets gRPC reconnect meanwhile.
void PauseUntil(Time time, const std::stop_token& stop) {
  grpc::CompletionQueue queue;
  grpc::Alarm alarm;
  alarm.Set(&queue, ForGrpc(time), nullptr);
  const std::stop_callback on_stop(stop, [&] { alarm.Cancel(); });
  void* tag = nullptr;
  bool ok = false;
  queue.Next(&tag, &ok);
}

}  // namespace

// Its operation in flight keeps it alive.
class Session::AsyncCall : public std::enable_shared_from_this<AsyncCall> {
 public:
  AsyncCall(Session& session, const char* method, EncodedRequest request,
            std::shared_ptr<Streams> streams, const CallOptions& options, Done done)
      : session_(session),
        method_(method),
        request_(request.bytes),
        attempts_(session.replicas_, session.regions_, std::move(request.affinity), options),
        streams_(std::move(streams)),
        done_(std::move(done)),
        on_stop_(options.stop, [this] { Stop(); }) {}

  void Attempt() {
    absl::Status status = attempts_.Prepare();
    if (status.ok()) status = Send();
    if (status.ok()) return;
    // Not at once: the caller may hold a lock that `done_` takes.
    At(Clock::now(), [this, status] { EndAttempt({status}, {}); });
  }

 private:
  struct Unary {
    grpc::ClientContext context;
    std::unique_ptr<grpc::GenericClientAsyncResponseReader> reader;  // In the context's arena.
    grpc::ByteBuffer response;
    grpc::Status status;
  };

  absl::StatusOr<grpc::ByteBuffer> RenamedRequest() const {
    v1::RunRequest message;
    if (!Parse(request_, message)) return absl::InvalidArgumentError("the request is malformed");
    attempts_.Rename(message);
    const auto encoded = EncodedRequest::Of(message);
    if (!encoded.ok()) return encoded.status();
    return encoded->bytes;
  }

  absl::Status Send() {
    const auto bytes = attempts_.renames() ? RenamedRequest() : request_;
    if (!bytes.ok()) return bytes.status();
    const ChannelPtr channel = attempts_.channel();
    if (const auto streams = streams_) {
      const bool open = streams->Send(
          channel, *bytes, attempts_.deadline(),
          [self = shared_from_this()](Outcome outcome, const grpc::ByteBuffer& response) {
            self->ConcludeStreamed(std::move(outcome), response);
          });
      return open ? absl::OkStatus() : absl::AbortedError("the stream is closed");
    }
    const std::lock_guard lock(mutex_);
    Unary& call = unary_.emplace();
    attempts_.Configure(call.context);
    if (stopped_) call.context.TryCancel();
    call.reader = channel->raw_stub.PrepareUnaryCall(&call.context, method_, *bytes,
                                                     session_.pollers_.Queue(channel->number));
    call.reader->StartCall();
    call.reader->Finish(&call.response, &call.status,
                        session_.pollers_.Tag([self = shared_from_this(), &call](bool /*ok*/) {
                          self->EndAttempt(self->attempts_.OutcomeOf(call.status, call.context),
                                           call.response);
                        }));
    return absl::OkStatus();
  }

  void ConcludeStreamed(Outcome outcome, const grpc::ByteBuffer& response) {
    // One request over the daemon's size limit ends the whole stream. Sent alone, only it fails.
    v1::Error error = ErrorOf(outcome.status);
    if (!outcome.settled && absl::IsResourceExhausted(outcome.status) &&
        error.retry_after_ms() == 0) {
      streams_ = nullptr;
      error.set_retry_after_ms(1);
      outcome.status = StatusOf(error);
    }
    EndAttempt(std::move(outcome), response);
  }

  void EndAttempt(Outcome outcome, const grpc::ByteBuffer& response) {
    if (const std::optional<Time> next = attempts_.EndAttempt(outcome)) {
      ++session_.retries_;
      return At(*next, [this] { Attempt(); });
    }
    if (!outcome.status.ok()) return done_(outcome.status, attempts_.channel());
    done_(response, attempts_.channel());
  }

  void At(Time time, std::function<void()> action) {
    const std::lock_guard lock(mutex_);
    alarm_.emplace().Set(
        session_.pollers_.Queue(0), ForGrpc(stopped_ ? Clock::now() : time),
        session_.pollers_.Tag(
            [self = shared_from_this(), action = std::move(action)](bool /*ok*/) { action(); }));
  }

  void Stop() {
    const std::lock_guard lock(mutex_);
    stopped_ = true;
    if (unary_) unary_->context.TryCancel();
    if (alarm_) alarm_->Cancel();
  }

  Session& session_;
  const char* const method_;
  const grpc::ByteBuffer request_;
  Attempts attempts_;
  std::shared_ptr<Streams> streams_;
  const Done done_;

  std::mutex mutex_;
  std::optional<Unary> unary_;
  std::optional<grpc::Alarm> alarm_;
  bool stopped_ = false;
  const std::stop_callback<std::function<void()>> on_stop_;  // Last, since it uses the others.
};

Session::Session(const std::string& address, const ClientOptions& options)
    : replicas_(address, options),
      // One thread reads a connection at a time, so more threads than connections would only wait.
      pollers_(std::max(1, std::min(options.connections,
                                    static_cast<int>(std::thread::hardware_concurrency())))) {}

std::shared_ptr<Session> Session::Open(const std::string& address, const ClientOptions& options) {
  return {new Session(address, options), [](Session* session) {
            // A callback may hold the last copy of a client, and no thread can join itself.
            if (session->pollers_.OwnsThisThread()) {
              std::thread([session] { delete session; }).detach();
            } else {
              delete session;
            }
          }};
}

absl::StatusOr<ChannelPtr> Session::Call(Affinity affinity, const CallOptions& options,
                                         const Exchange& exchange) {
  return Repeat(std::move(affinity), options, [&](const Attempts& attempts) {
    grpc::ClientContext context;
    attempts.Configure(context);
    const std::stop_callback on_stop(options.stop, [&] { context.TryCancel(); });
    return attempts.OutcomeOf(exchange(attempts, context), context);
  });
}

absl::StatusOr<std::string> Session::Register(const std::shared_ptr<Region>& region) {
  absl::StatusOr<std::string> id;
  const auto channel = Repeat({.home = true}, {}, [&](const Attempts& attempts) {
    id = region->IdOn(attempts.channel(), replicas_, attempts.deadline());
    return Outcome{id.status()};
  });
  if (!channel.ok()) return channel.status();
  regions_.Add(*id, region);
  return id;
}

absl::StatusOr<ChannelPtr> Session::Repeat(Affinity affinity, const CallOptions& options,
                                           const std::function<Outcome(const Attempts&)>& attempt) {
  Attempts attempts(replicas_, regions_, std::move(affinity), options);
  while (true) {
    Outcome outcome{attempts.Prepare()};
    if (outcome.status.ok()) outcome = attempt(attempts);
    const std::optional<Time> next = attempts.EndAttempt(outcome);
    if (outcome.status.ok()) return attempts.channel();
    if (!next) return outcome.status;
    ++retries_;
    PauseUntil(*next, options.stop);
  }
}

void Session::Start(EncodedRequest request, std::shared_ptr<Streams> streams,
                    const CallOptions& options, Done done) {
  std::make_shared<AsyncCall>(*this, kRun, std::move(request), std::move(streams), options,
                              std::move(done))
      ->Attempt();
}

absl::StatusOr<v1::RunResponse> Session::Decode(const absl::StatusOr<grpc::ByteBuffer>& bytes,
                                                const ChannelPtr& channel) {
  if (!bytes.ok()) return bytes.status();
  v1::RunResponse response;
  if (!Parse(*bytes, response)) return absl::DataLossError("the response is malformed");
  RememberHandles(response, channel);
  return response;
}

void Session::RememberHandles(const v1::RunResponse& response, const ChannelPtr& channel) {
  for (const v1::Tensor& output : response.outputs()) {
    if (output.has_handle()) replicas_.Remember(output.handle(), channel);
  }
}

void Session::ReleaseSoon(const std::string& handle) {
  v1::ReleaseRequest message;
  message.add_handles(handle);
  const grpc::Slice slice(message.SerializeAsString());
  EncodedRequest request{grpc::ByteBuffer(&slice, 1), {.handles = {handle}}};
  std::make_shared<AsyncCall>(*this, kRelease, std::move(request), nullptr,
                              CallOptions{.timeout = kCleanUpTimeout},
                              [this, handle](auto&&...) { replicas_.Forget(handle); })
      ->Attempt();
}

void Session::At(Time time, std::function<void()> action) {
  // The handler owns the alarm, and this thread does too until Set() returns.
  const auto alarm = std::make_shared<grpc::Alarm>();
  alarm->Set(pollers_.Queue(0), ForGrpc(time),
             pollers_.Tag([alarm, action = std::move(action)](bool /*ok*/) { action(); }));
}

}  // namespace pixmill::client::internal
