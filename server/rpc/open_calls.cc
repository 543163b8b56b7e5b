#include "server/rpc/open_calls.h"

#include "server/rpc/ordered_stream.h"

namespace pixmill {

bool OpenCalls::AddStream(std::shared_ptr<OrderedStream> stream) {
  const std::lock_guard lock(mutex_);
  streams_.insert(std::move(stream));
  return !ending_;
}

void OpenCalls::RemoveStream(const std::shared_ptr<OrderedStream>& stream) {
  const std::lock_guard lock(mutex_);
  streams_.erase(stream);
}

std::set<std::shared_ptr<OrderedStream>> OpenCalls::OpenStreams() {
  const std::lock_guard lock(mutex_);
  return streams_;
}

void OpenCalls::CancelStalled(Time time) {
  blocking_.CancelWaitingSince(time);
  if (engine_.queued_bytes() < engine_.limits().max_queued_bytes / 3) return;
  unread_answers_.CancelSentBefore(time);
  // The lock keeps each stream's call alive.
  const std::lock_guard lock(mutex_);
  for (const auto& stream : streams_) stream->CancelIfWritingSince(time);
}

bool OpenCalls::idle() {
  const std::lock_guard lock(mutex_);
  return streams_.empty() && blocking_.empty() && engine_.queued_bytes() == 0;
}

void OpenCalls::EndStreams() {
  {
    const std::lock_guard lock(mutex_);
    ending_ = true;
  }
  for (const auto& stream : OpenStreams()) stream->End(OrderedStream::Stopping());
}

void OpenCalls::EndWithdrawnStreams() {
  for (const auto& stream : OpenStreams()) stream->EndIfWithdrawn();
}

}  // namespace pixmill
