#pragma once

#include <atomic>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <vector>

#include "server/base/clock.h"

namespace pixmill {

// The threads that wait for something to do. The last to arrive is woken first, since its caches
// and its queue are warm. The caller locks.
class IdleThreads {
 public:
  // Polls until `poll_until` and then sleeps until `wake_at`, unless it is woken before. Gives the
  // function that TryHandToPoller() handed it, if any.
  std::function<void()> Wait(std::unique_lock<std::mutex>& lock, Time poll_until, Time wake_at);

  void WakeOne();
  void WakeAll();
  // Moves `function` to the thread that polls, if one does.
  bool TryHandToPoller(std::function<void()>& function);

  size_t size() const { return waiters_.size(); }

 private:
  struct Waiter {
    std::condition_variable wake;
    std::atomic<bool> woken = false;
    std::function<void()> handed;
  };

  std::vector<Waiter*> waiters_;
  std::atomic<Waiter*> poller_ = nullptr;
};

}  // namespace pixmill
