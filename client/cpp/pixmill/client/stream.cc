#include "pixmill/client/stream.h"

#include <condition_variable>
#include <deque>
#include <mutex>
#include <utility>

#include "pixmill/client/internal/layout.h"
#include "pixmill/client/internal/session.h"

namespace pixmill::client {

struct Stream::State {
  struct Entry {
    int64_t request_bytes = 0;
    std::optional<absl::StatusOr<grpc::ByteBuffer>> response;
    internal::ChannelPtr channel;
  };

  // Needs the mutex held. An empty stream takes a request of any size.
  bool full() const {
    return !entries.empty() &&
           (std::ssize(entries) >= options.max_requests || bytes >= options.max_bytes);
  }

  StreamOptions options;
  std::shared_ptr<internal::Streams> streams;
  std::stop_source stop;
  std::mutex mutex;
  std::condition_variable changed;
  std::deque<Entry> entries;  // Each stays in place until it is answered and received.
  int64_t bytes = 0;
  uint64_t sent = 0;
  bool closed = false;
};

Stream::Stream(const TensorClient& client, const StreamOptions& options)
    : client_(client), state_(std::make_shared<State>()) {
  state_->options = options;
  state_->streams = client.session()->NewStreams();
}

Stream::~Stream() {
  state_->stop.request_stop();
  state_->streams->Cancel();
  // Once each call has ended, shared memory that it was cut off from is known to be in doubt.
  Close();
  std::unique_lock lock(state_->mutex);
  for (const State::Entry& entry : state_->entries) {
    state_->changed.wait(lock, [&] { return entry.response.has_value(); });
  }
}

bool Stream::full() const {
  const std::lock_guard lock(state_->mutex);
  return state_->full();
}

bool Stream::Send(const v1::RunRequest& request) {
  internal::WarnOnce(internal::LayoutWarning(request));
  auto encoded = internal::EncodedRequest::Of(request);
  std::unique_lock lock(state_->mutex);
  state_->changed.wait(lock, [this] { return state_->closed || !state_->full(); });
  if (state_->closed) return false;
  State::Entry& entry = state_->entries.emplace_back();
  const uint64_t position = state_->sent++;
  if (!encoded.ok()) {
    entry.response = encoded.status();
    state_->changed.notify_all();
    return true;
  }
  entry.request_bytes = static_cast<int64_t>(encoded->bytes.Length());
  state_->bytes += entry.request_bytes;
  lock.unlock();
  v1::RunRequest draws;
  if (request.draws().seed() == 0) draws.mutable_draws()->set_seed(state_->options.seed);
  if (request.draws().positions().empty()) draws.mutable_draws()->add_positions(position);
  client_.session()->Start(encoded->MergedWith(*internal::EncodedRequest::Of(draws)),
                           state_->streams, {state_->options.timeout, state_->stop.get_token()},
                           [state = state_, &entry](const auto& response, const auto& channel) {
                             const std::lock_guard answer_lock(state->mutex);
                             entry.response = response;
                             entry.channel = channel;
                             state->changed.notify_all();
                           });
  return true;
}

void Stream::Close() {
  const std::lock_guard lock(state_->mutex);
  state_->closed = true;
  state_->changed.notify_all();
}

std::optional<absl::StatusOr<v1::RunResponse>> Stream::Receive() {
  auto& entries = state_->entries;
  std::unique_lock lock(state_->mutex);
  state_->changed.wait(lock, [&] {
    return entries.empty() ? state_->closed : entries.front().response.has_value();
  });
  if (entries.empty()) return std::nullopt;
  const State::Entry entry = std::move(entries.front());
  entries.pop_front();
  state_->bytes -= entry.request_bytes;
  state_->changed.notify_all();
  lock.unlock();
  return client_.session()->Decode(*entry.response, entry.channel);
}

}  // namespace pixmill::client
