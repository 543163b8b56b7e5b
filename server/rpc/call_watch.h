#pragma once

#include <grpcpp/server_context.h>

#include <list>
#include <mutex>

#include "server/base/clock.h"
#include "server/base/status.h"

namespace pixmill {

// The calls that hold a thread: how many each client has, and which wait on a silent one.
// Thread-safe.
class CallWatch {
  struct Entry {
    grpc::ServerContext* context;
    uint64_t client;
    Time waiting_since = Time::max();
  };

 public:
  // A call is watched for as long as this lives.
  class Watched {
   public:
    Watched(CallWatch& watch, grpc::ServerContext& context, uint64_t client);
    ~Watched();
    Watched(const Watched&) = delete;
    Watched& operator=(const Watched&) = delete;

    // RESOURCE_EXHAUSTED if its client had too many already.
    const Status& admitted() const { return admitted_; }
    // For reading and writing, which take as long as the client likes.
    template <typename Wait>
    bool AwaitClient(Wait wait) {
      SetWaitingSince(Clock::now());
      const bool ok = wait();
      SetWaitingSince(Time::max());
      return ok;
    }

   private:
    void SetWaitingSince(Time time);

    CallWatch& watch_;
    std::list<Entry>::iterator entry_;
    Status admitted_;
  };

  void CancelWaitingSince(Time time);
  bool empty() const;

 private:
  mutable std::mutex mutex_;
  std::list<Entry> entries_;
};

}  // namespace pixmill
