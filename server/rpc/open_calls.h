#pragma once

#include <memory>
#include <mutex>
#include <set>

#include "server/engine/engine.h"
#include "server/rpc/call_watch.h"
#include "server/rpc/unary_call.h"

namespace pixmill {

class OrderedStream;

// The gRPC calls in progress, of all services, so that they can be ended from outside. Thread-safe.
class OpenCalls {
 public:
  explicit OpenCalls(const Engine& engine) : engine_(engine) {}

  CallWatch& blocking() { return blocking_; }
  UnreadAnswers& unread_answers() { return unread_answers_; }
  // False once streams are being ended.
  bool AddStream(std::shared_ptr<OrderedStream> stream);
  void RemoveStream(const std::shared_ptr<OrderedStream>& stream);

  // Cancels what has waited for its client since before `time`: any call that holds a thread, and
  // the others too if the daemon is short of room.
  void CancelStalled(Time time);
  // Ends the streams of tokens that are no longer valid.
  void EndWithdrawnStreams();
  // For shutting down: streams answer what they have accepted, and end with UNAVAILABLE.
  void EndStreams();
  // Whether no call is in progress, and no answer unsent.
  bool idle();

 private:
  // A copy, since ending a stream removes it.
  std::set<std::shared_ptr<OrderedStream>> OpenStreams();

  const Engine& engine_;
  CallWatch blocking_;
  UnreadAnswers unread_answers_;
  std::mutex mutex_;
  std::set<std::shared_ptr<OrderedStream>> streams_;
  bool ending_ = false;
};

}  // namespace pixmill
