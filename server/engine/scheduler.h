#pragma once

#include <atomic>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

#include "server/batch/batcher.h"
#include "server/engine/batch_runner.h"
#include "server/metrics/metrics.h"

namespace pixmill {

// Feeds one device: a thread per queue takes the next batch whenever its queue is free.
class Scheduler {
 public:
  struct Outcome {
    BatchReport batch;
    int batch_size = 0;
    Duration waited{};
  };
  struct Work {
    // As RunBatch() needs it, and alive until `done`.
    Plan* plan = nullptr;
    std::vector<std::shared_ptr<Program>> programs;
    // Called on a queue's thread, so it must not block.
    std::function<void(StatusOr<Outcome>)> done;
    Time submitted;
  };

  // For `poll` after a batch, one thread watches for the next before it sleeps.
  Scheduler(Device& device, const BatchPolicy& policy, Duration poll, Metrics& metrics);
  // Runs what is waiting first.
  ~Scheduler();
  Scheduler(const Scheduler&) = delete;
  Scheduler& operator=(const Scheduler&) = delete;

  void Submit(Work work);
  void StopDelaying();

  int64_t waiting() const;
  Duration busy_time() const;

 private:
  struct Waiter {
    std::condition_variable wake;
    std::atomic<bool> woken = false;
  };

  void Serve(Queue& queue);
  std::vector<Work> AwaitBatch(Waiter& waiter);
  void Poll(const Waiter& waiter, Time until, std::unique_lock<std::mutex>& lock);
  void WakeOne();
  void Run(std::span<Work> batch, Queue& queue);
  void CountRunning(int change);

  Device& device_;
  Metrics& metrics_;
  const Duration poll_;
  mutable std::mutex mutex_;
  // The threads that wait. The last to arrive is woken first: its caches and its queue are warm.
  std::vector<Waiter*> idle_;
  std::atomic<const Waiter*> poller_ = nullptr;
  Batcher<Work> batcher_;
  bool stopping_ = false;
  int running_ = 0;
  Time busy_since_;
  Duration busy_time_{};
  std::vector<std::thread> threads_;
};

}  // namespace pixmill
