// The threads behind asynchronous calls. gRPC's callback API is no substitute: its threads sleep
// for 100 ms after each idle second.
#pragma once

#include <atomic>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <thread>

#include "grpcpp/completion_queue.h"

namespace pixmill::client::internal {

class Pollers {
 public:
  using Handler = std::function<void(bool ok)>;

  // No thread starts before the first call of Queue().
  explicit Pollers(int count) : count_(count) {}

  // Blocks until no tag is left, those that handlers make included.
  ~Pollers() {
    for (int tags = tags_; tags > 0; tags = tags_) tags_.wait(tags);
    for (Poller& poller : pollers_) poller.queue.Shutdown();
    for (Poller& poller : pollers_) poller.thread.join();
  }

  grpc::CompletionQueue* Queue(int number) {
    std::call_once(started_, [this] {
      for (int i = 0; i < count_; ++i) {
        Poller& poller = pollers_.emplace_back();
        poller.thread = std::thread(&Pollers::Poll, this, &poller.queue);
      }
    });
    return &pollers_[static_cast<unsigned>(number) % pollers_.size()].queue;
  }

  // For one operation on one of the queues, whose thread then runs the handler.
  void* Tag(Handler handler) {
    ++tags_;
    return new Handler(std::move(handler));
  }

  bool OwnsThisThread() const { return owner_ == this; }

 private:
  struct Poller {
    grpc::CompletionQueue queue;
    std::thread thread;
  };

  void Poll(grpc::CompletionQueue* queue) {
    owner_ = this;
    void* tag = nullptr;
    bool ok = false;
    while (queue->Next(&tag, &ok)) {
      (*std::unique_ptr<Handler>(static_cast<Handler*>(tag)))(ok);
      if (--tags_ == 0) tags_.notify_all();
    }
  }

  static inline thread_local const Pollers* owner_ = nullptr;
  const int count_;
  std::once_flag started_;
  std::deque<Poller> pollers_;
  std::atomic<int> tags_ = 0;
};

}  // namespace pixmill::client::internal
