// Many requests in flight, answered in order.
//
//   Stream stream(client);
//   for (const v1::RunRequest& request : requests) {
//     if (stream.full()) Use(*stream.Receive());
//     stream.Send(request);
//   }
//   stream.Close();
//   while (auto answer = stream.Receive()) Use(*answer);
#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>

#include "pixmill/client/tensor_client.h"

namespace pixmill::client {

struct StreamOptions {
  // The stream is full with this many requests sent and not yet received, or this many of their
  // bytes. It keeps those to send them again.
  int max_requests = 64;
  int64_t max_bytes = int64_t{256} << 20;
  // Of each request, in place of the client's.
  std::optional<std::chrono::milliseconds> timeout;
  // For the random parameters of each request whose `draws` have no seed of their own.
  uint64_t seed = 0;
};

// One RunStream call on each of the client's connections. A request fails alone, and is retried as
// any call is, on a new RunStream if need be. One thread may send while another receives.
class Stream {
 public:
  explicit Stream(const TensorClient& client, const StreamOptions& options = {});
  // Cancels what is unanswered.
  ~Stream();
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;

  bool full() const;
  // Blocks while the stream is full. False, with nothing sent, once it is closed. Unless the
  // request's `draws` give a position, it gets the number of requests that were sent before it.
  bool Send(const v1::RunRequest& request);
  // Ends the sending. What was sent is still answered.
  void Close();
  // Blocks for the oldest request's answer. Empty once the stream is closed and has none left.
  std::optional<absl::StatusOr<v1::RunResponse>> Receive();

 private:
  struct State;
  const TensorClient client_;
  const std::shared_ptr<State> state_;
};

}  // namespace pixmill::client
