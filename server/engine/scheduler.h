#pragma once

#include <deque>
#include <functional>
#include <mutex>
#include <span>
#include <thread>
#include <vector>

#include "server/batch/batcher.h"
#include "server/engine/batch_executor.h"
#include "server/engine/device_work.h"
#include "server/engine/idle_threads.h"
#include "server/metrics/metrics.h"

namespace pixmill {

// Decides what one device runs next: a thread per queue takes a batch whenever its queue is free.
class Scheduler {
 public:
  // For `poll` after a batch, one thread watches for the next before it sleeps. `on_loss` is called
  // once, when the device turns out to be lost, and must not block.
  Scheduler(Device& device, const BatchPolicy& policy, Duration poll, Metrics& metrics,
            std::function<void(const Status&)> on_loss);
  // Runs what is waiting first.
  ~Scheduler();
  Scheduler(const Scheduler&) = delete;
  Scheduler& operator=(const Scheduler&) = delete;

  // No queue sees some of them before the rest. It moves from them.
  void Submit(std::span<DeviceWork> works);
  // Moves `function` to the thread that watches an idle device, if one does and another is free for
  // batches. Else leaves it.
  bool TryRunOnPollingThread(std::function<void()>& function);
  void StopDelaying();

  // Has the device tested soon, if this error from it could mean that it is lost.
  void Suspect(const Status& error);
  void AbandonIfHung(Time now, Duration allowed) { executor_.AbandonIfHung(now, allowed); }

  bool in_driver() const { return executor_.in_driver(); }
  int64_t waiting() const;
  Duration busy_time() const;

 private:
  // What a queue's thread does next. With nothing to do, it is time to stop.
  struct Task {
    std::vector<DeviceWork> batch;
    std::vector<DeviceWork> unwanted;
    bool test_device = false;

    bool empty() const { return batch.empty() && unwanted.empty() && !test_device; }
  };

  void Serve(Queue& queue);
  Task AwaitTask(bool may_poll);
  void RunTask(Task& task, Queue& queue);
  // Between the slices of a long batch, whose priority is `running`.
  void RunMoreUrgent(Priority running);
  void Lose(const Status& cause);

  // The caller locks for these.
  Task NextTask(Time now);
  std::vector<DeviceWork> TakeUnwanted(Time now);
  // Leaves out of the batch, and adds to `unwanted`, the works that nobody waits for.
  void StartBatch(Task& task, Time now);
  Priority LowestAllowed() const;
  void CountRunning(const DeviceWork& first, int change);

  Device& device_;
  const Duration poll_;
  const std::function<void(const Status&)> on_loss_;

  mutable std::mutex mutex_;
  IdleThreads idle_;
  // The thread that is in a function from TryRunOnPollingThread().
  std::thread::id borrowed_thread_;
  Batcher<DeviceWork> batcher_;
  std::deque<DeviceWork> waiting_alone_;
  Time next_sweep_;
  bool spare_in_use_ = false;
  bool suspected_ = false;
  bool stopping_ = false;
  int running_ = 0;
  int running_low_ = 0;
  bool running_alone_ = false;
  Time busy_since_;
  Duration busy_time_{};
  BatchExecutor executor_;
  std::vector<std::thread> threads_;
};

}  // namespace pixmill
