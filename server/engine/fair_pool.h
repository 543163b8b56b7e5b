#pragma once

#include <array>
#include <functional>
#include <map>
#include <mutex>
#include <optional>

#include "server/base/thread_pool.h"
#include "server/batch/fair_order.h"

namespace pixmill {

// Host threads, shared out in the same way as a device. The destructor runs what is waiting.
//
// A task cannot be interrupted, so each priority above the lowest has one more thread, which it
// uses only while lower ones hold the rest.
class FairPool {
 public:
  explicit FairPool(int threads) : size_(threads), threads_(threads + kPriorities - 1) {}

  void Post(const Flow& flow, int64_t bytes, std::function<void()> task);
  int size() const { return size_; }

 private:
  struct Task {
    size_t level = 0;
    int64_t bytes = 0;
    std::function<void()> run;
  };

  // The caller locks for these.
  bool MayStart(size_t level) const;
  // Counts it as running.
  std::optional<Task> TakeNext();
  void StartNext();

  void Work(Task task);

  const int size_;
  std::mutex mutex_;
  FairOrder order_;
  std::array<std::map<FairOrder::Turn, Task>, kPriorities> waiting_;
  std::array<int, kPriorities> running_{};
  ThreadPool threads_;  // Last, so that it stops first.
};

}  // namespace pixmill
