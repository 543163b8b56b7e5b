#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <functional>
#include <list>
#include <mutex>
#include <thread>
#include <vector>

#include "server/batch/batcher.h"
#include "server/engine/batch_runner.h"
#include "server/engine/fair_pool.h"
#include "server/engine/request.h"
#include "server/metrics/metrics.h"

namespace pixmill {

// Feeds one device: a thread per queue takes the next batch whenever its queue is free.
class Scheduler {
 public:
  // What became of the device.
  enum class Loss {
    kNone,
    kBeforeRunning,
    kWhileRunning,
    // While running, and the driver has not returned: it may still use the plan's bytes.
    kHung,
  };
  struct Outcome {
    Status status;
    Loss loss = Loss::kNone;
    BatchReport batch;
    int batch_size = 0;
    Duration waited{};
  };
  struct Work {
    // As RunBatch() needs it.
    std::shared_ptr<Plan> plan;
    std::vector<std::shared_ptr<Program>> programs;
    // BatchKind() and WorkOf() the plan.
    std::string kind;
    int64_t bytes = 0;
    Flow flow;
    // Alive until `done`.
    const Patience* patience = nullptr;
    // With nothing else on the device, so that a fault can only be its own.
    bool alone = false;
    bool warm_up = false;
    // An item of a batch call, whose client needs the host's cores more than a quick answer.
    bool bulk = false;
    // Called once, on any thread, and must not block.
    std::function<void(const Outcome&)> done;
    Time submitted;
  };

  // For `poll` after a batch, one thread watches for the next before it sleeps. `on_loss` is called
  // once, when the device turns out to be lost, and must not block.
  Scheduler(Device& device, const BatchPolicy& policy, Duration poll, Metrics& metrics,
            std::function<void(const Status&)> on_loss);
  // Runs what is waiting first.
  ~Scheduler();
  Scheduler(const Scheduler&) = delete;
  Scheduler& operator=(const Scheduler&) = delete;

  // No queue sees some of them before the rest. It moves from them.
  void Submit(std::span<Work> works);
  // Gives the errand to the thread that watches an idle device, if one does and another is free for
  // batches. Else leaves it.
  bool Entrust(std::function<void()>& errand);
  void StopDelaying();

  // Has the device tested soon, if this error from it could mean that it is lost.
  void Suspect(const Status& error);
  // Gives the device up if something has been inside its driver for longer than `allowed`.
  void AbandonIfHung(Time now, Duration allowed);

  // Whether some thread is inside the driver.
  bool in_driver() const;
  int64_t waiting() const;
  Duration busy_time() const;

 private:
  enum class Attempt { kFirst, kHalf, kRepeat };
  struct Waiter {
    std::condition_variable wake;
    std::atomic<bool> woken = false;
    std::function<void()> errand;
  };
  // A stay in the driver. Until it ends, the works' `done` are guarded by the mutex.
  struct Flight {
    // Or its last pause.
    Time started;
    std::span<Work> works;
    bool abandoned = false;
    std::thread::id thread = std::this_thread::get_id();
  };
  // What a queue's thread does next. With nothing to do, it is time to stop.
  struct Task {
    std::vector<Work> batch;
    std::vector<Work> unwanted;
    bool test_device = false;

    bool empty() const { return batch.empty() && unwanted.empty() && !test_device; }
  };

  void Serve(Queue& queue);
  Task AwaitTask(Waiter& waiter, bool may_poll);
  Task NextTask(Time now);
  // Leaves out of the batch, and adds to `unwanted`, the works that nobody waits for.
  void StartBatch(Task& task, Time now);
  void RunTask(Task& task, Queue& queue);
  Priority LowestAllowed() const;
  void Poll(Waiter& waiter, Time until, std::unique_lock<std::mutex>& lock);
  void RunErrand(Waiter& waiter, std::unique_lock<std::mutex>& lock);
  void WakeOne();
  void CountRunning(bool low, bool alone, int change);

  // Runs the first `size` of the works that this thread holds; a hang would hold up all of them.
  void Run(std::span<Work> held, size_t size, Queue& queue, Attempt attempt = Attempt::kFirst);
  // Between the slices of a long batch. An error says that nobody waits for it any more.
  Status Pause(std::span<Work> held, size_t size);
  // This thread has heard from the driver, so none of its flights has hung. The caller locks.
  void NoteProgress();
  void Count(std::span<const Work> batch, const BatchReport& report);
  void Deliver(std::span<Work> batch, const BatchReport& report, Time start);
  Status Fly(std::span<Work> works, const std::function<Status()>& call);
  void TestDevice(std::span<Work> works);
  void Lose(const Status& cause);

  Device& device_;
  Metrics& metrics_;
  const Duration poll_;
  const std::function<void(const Status&)> on_loss_;

  mutable std::mutex mutex_;
  // The threads that wait. The last to arrive is woken first: its caches and its queue are warm.
  std::vector<Waiter*> idle_;
  std::atomic<Waiter*> poller_ = nullptr;
  std::thread::id on_errand_;
  Batcher<Work> batcher_;
  std::deque<Work> waiting_alone_;
  std::list<Flight> flights_;
  Time next_sweep_;
  bool spare_in_use_ = false;
  bool suspected_ = false;
  bool stopping_ = false;
  std::atomic<int> running_ = 0;
  int running_low_ = 0;
  bool running_alone_ = false;
  Time busy_since_;
  Duration busy_time_{};
  FairPool couriers_;
  std::vector<std::thread> threads_;
};

// The bytes that a plan's time on the device follows.
int64_t WorkOf(const Plan& plan, const DeviceTraits& traits);

}  // namespace pixmill
