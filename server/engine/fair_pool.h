#pragma once

#include <array>
#include <functional>
#include <map>
#include <mutex>

#include "server/base/thread_pool.h"
#include "server/batch/fair_order.h"

namespace pixmill {

// Host threads, shared out in the same way as a device. The destructor runs what is waiting.
class FairPool {
 public:
  explicit FairPool(int threads) : threads_(threads) {}

  void Post(const Flow& flow, int64_t bytes, std::function<void()> task);
  int size() const { return threads_.size(); }

 private:
  struct Task {
    int64_t bytes = 0;
    std::function<void()> run;
  };

  Task TakeNext();

  std::mutex mutex_;
  FairOrder order_;
  std::array<std::map<FairOrder::Turn, Task>, kPriorities> waiting_;
  ThreadPool threads_;  // Last, so that it stops first.
};

}  // namespace pixmill
