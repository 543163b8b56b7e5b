#pragma once

#include <grpcpp/support/server_callback.h>

#include <functional>
#include <list>
#include <mutex>
#include <string>

#include "server/base/clock.h"
#include "server/base/status.h"

namespace pixmill {

class UnaryCall;

// The calls whose one answer is on its way, oldest first. Thread-safe.
class UnreadAnswers {
 public:
  void CancelSentBefore(Time time);

 private:
  friend class UnaryCall;

  struct Entry {
    grpc::CallbackServerContext* context;
    Time sent;
  };

  std::mutex mutex_;
  std::list<Entry> entries_;
};

// A call with one answer, which holds its room in the daemon until the client has read it.
class UnaryCall final : public grpc::ServerUnaryReactor {
 public:
  // What a raw callback method returns. It deletes itself, some time after End().
  static UnaryCall* Start(UnreadAnswers& unread, grpc::CallbackServerContext& context,
                          std::string id) {
    return new UnaryCall(unread, context, std::move(id));
  }

  // Exactly once, on any thread. `undo` is called if the call turns out to have been cancelled.
  void End(const Status& status, std::function<void()> undo = nullptr);

 private:
  UnaryCall(UnreadAnswers& unread, grpc::CallbackServerContext& context, std::string id)
      : unread_(unread), context_(context), id_(std::move(id)) {}

  void OnDone() override;
  // OnDone() never blocks, so it need not cost a change of threads.
  bool InternalInlineable() override { return true; }

  UnreadAnswers& unread_;
  grpc::CallbackServerContext& context_;
  const std::string id_;
  std::list<UnreadAnswers::Entry>::iterator entry_;
  std::function<void()> undo_;
};

}  // namespace pixmill
