#pragma once

#include <grpcpp/support/byte_buffer.h>
#include <grpcpp/support/server_callback.h>

#include <atomic>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>

#include "server/gateway/gateway.h"
#include "server/rpc/open_calls.h"

namespace pixmill {

// A call with many requests in flight and one answer for each, in order. It stops reading while too
// many, or too large, are unanswered or unsent, so a client that does not read is made to wait.
class OrderedStream final : public grpc::ServerBidiReactor<grpc::ByteBuffer, grpc::ByteBuffer>,
                            public std::enable_shared_from_this<OrderedStream> {
 public:
  // Called exactly once, on any thread. `undo` may be empty; it is called if the answer is not
  // sent.
  using Respond = std::function<void(grpc::ByteBuffer, std::function<void()> undo)>;
  // Starts on one message, without blocking, and gives the bytes that it holds until it is
  // answered. The message is valid only during the call. The record's stop condition may be used
  // even after the stream ends, and its id is the call's with the message's number: ID.0, ID.1...
  // Calls may overlap.
  using Handler =
      std::function<int64_t(grpc::ByteBuffer& message, RequestRecord record, Respond respond)>;

  // What a raw callback method returns. It checks the token, and deletes itself.
  static OrderedStream* Serve(Gateway& gateway, OpenCalls& calls, const char* method,
                              grpc::CallbackServerContext& context, Handler handler);

  // Reads no more, and ends with `status` once all that it has read is answered.
  void End(const Status& status);
  void EndIfWithdrawn();
  // Only while it is among the open calls.
  void CancelIfWritingSince(Time time);
  static Status Stopping() { return absl::UnavailableError("the daemon is stopping"); }

 private:
  struct Slot {
    Slot() = default;
    ~Slot() {
      if (undo) undo();
    }
    Slot(const Slot&) = delete;
    Slot& operator=(const Slot&) = delete;

    std::function<void()> undo;
    int64_t bytes = 0;
    std::optional<grpc::ByteBuffer> answer;
  };

  OrderedStream(Gateway& gateway, OpenCalls& calls, const char* method,
                grpc::CallbackServerContext& context, Handler handler);

  void OnReadDone(bool ok) override;
  void OnWriteDone(bool ok) override;
  void OnCancel() override;
  void OnDone() override;

  // For the message that has just been read. The caller holds the mutex.
  RequestRecord NextRecord();
  void Accept();
  bool HasRoom();
  // Starts whatever can start. The caller holds the mutex.
  void Advance();

  Gateway& gateway_;
  OpenCalls& calls_;
  grpc::CallbackServerContext& context_;
  const Handler handler_;
  const int64_t window_bytes_;
  // Of the call as a whole.
  const RequestRecord record_;
  std::atomic<bool> broken_ = false;

  std::mutex mutex_;
  grpc::ByteBuffer message_;
  // The first is being written, or is next to be.
  std::deque<std::shared_ptr<Slot>> slots_;
  int64_t bytes_ = 0;
  int64_t last_bytes_ = 0;
  int64_t messages_ = 0;
  // The calls of the handler that have not returned.
  int starting_ = 0;
  // For the slots themselves, since errors are counted nowhere else.
  std::shared_ptr<Admission::Ticket> ticket_;
  bool reading_ = false;
  bool writing_ = false;
  std::atomic<Time> writing_since_ = Time::max();
  bool wrote_ = false;
  std::optional<Status> end_;
  bool finished_ = false;
};

}  // namespace pixmill
