#include "server/engine/scheduler.h"

#include <algorithm>
#include <iterator>
#include <utility>

namespace pixmill {
namespace {

// How often, at most, everything that waits is asked whether it is still wanted.
constexpr std::chrono::milliseconds kSweepPeriod{20};

BatchPolicy FittedTo(Device& device, BatchPolicy policy) {
  policy.max_batch_bytes = std::min<int64_t>(
      policy.max_batch_bytes, device.memory().caps().buffer_bytes / std::ssize(device.queues()));
  return policy;
}

}  // namespace

Scheduler::Scheduler(Device& device, const BatchPolicy& policy, Duration poll, Metrics& metrics,
                     std::function<void(const Status&)> on_loss)
    : device_(device),
      poll_(poll),
      on_loss_(std::move(on_loss)),
      batcher_(FittedTo(device, policy)),
      executor_(device, metrics, [this](const Status& cause) { Lose(cause); }) {
  for (Queue& queue : device.queues()) threads_.emplace_back([this, &queue] { Serve(queue); });
}

Scheduler::~Scheduler() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  StopDelaying();
  for (std::thread& thread : threads_) thread.join();
}

void Scheduler::Submit(std::span<DeviceWork> works) {
  const Time now = Clock::now();
  std::unique_lock lock(mutex_);
  if (device_.memory().lost()) {
    lock.unlock();
    for (DeviceWork& work : works) work.Answer(WorkOutcome::Lost(DeviceLoss::kBeforeRunning));
    return;
  }
  for (DeviceWork& work : works) {
    work.submitted = now;
    if (work.alone) {
      waiting_alone_.push_back(std::move(work));
      continue;
    }
    std::string kind = std::move(work.kind);
    const int64_t bytes = work.bytes;
    const Flow flow = work.flow;
    const bool bulk = work.bulk;
    batcher_.Add(std::move(kind), bytes, std::move(work), now, flow, bulk);
  }
  // A borrowed thread looks for work next.
  if (borrowed_thread_ != std::this_thread::get_id()) idle_.WakeOne();
}

bool Scheduler::TryRunOnPollingThread(std::function<void()>& function) {
  const std::lock_guard lock(mutex_);
  return running_ == 0 && idle_.size() >= 2 && idle_.TryHandToPoller(function);
}

void Scheduler::StopDelaying() {
  const std::lock_guard lock(mutex_);
  batcher_.StopDelaying();
  idle_.WakeAll();
}

void Scheduler::Suspect(const Status& error) {
  if (!absl::IsUnavailable(error)) return;
  const std::lock_guard lock(mutex_);
  suspected_ = true;
  idle_.WakeOne();
}

int64_t Scheduler::waiting() const {
  const std::lock_guard lock(mutex_);
  return batcher_.size() + std::ssize(waiting_alone_);
}

Duration Scheduler::busy_time() const {
  const std::lock_guard lock(mutex_);
  return busy_time_ + (running_ > 0 ? Clock::now() - busy_since_ : Duration{});
}

void Scheduler::CountRunning(const DeviceWork& first, int change) {
  const Time now = Clock::now();
  if (running_ > 0) busy_time_ += now - busy_since_;
  busy_since_ = now;
  running_ += change;
  if (first.flow.priority == Priority::kLow) running_low_ += change;
  if (first.alone) running_alone_ = change > 0;
}

// LOW work never takes the last queue, so that other work need not wait for a large batch to end.
Priority Scheduler::LowestAllowed() const {
  const bool may_run_low = running_low_ == 0 || running_low_ + 1 < std::ssize(device_.queues());
  return may_run_low ? Priority::kLow : Priority::kNormal;
}

std::vector<DeviceWork> Scheduler::TakeUnwanted(Time now) {
  return batcher_.TakeIf([now](const DeviceWork& work) { return work.IsUnwanted(now); });
}

Scheduler::Task Scheduler::NextTask(Time now) {
  Task task{.test_device = std::exchange(suspected_, false)};
  if (now >= next_sweep_) {
    next_sweep_ = now + kSweepPeriod;
    task.unwanted = TakeUnwanted(now);
  }
  if (!task.empty() || running_alone_) return task;

  if (waiting_alone_.empty()) {
    task.batch = batcher_.Take(now, LowestAllowed());
  } else if (running_ == 0) {
    task.batch.push_back(std::move(waiting_alone_.front()));
    waiting_alone_.pop_front();
  }
  StartBatch(task, now);
  return task;
}

void Scheduler::StartBatch(Task& task, Time now) {
  for (DeviceWork& work : task.batch) {
    if (work.IsUnwanted(now)) task.unwanted.push_back(std::exchange(work, {}));
  }
  std::erase_if(task.batch, [](const DeviceWork& work) { return work.plan == nullptr; });
  if (!task.batch.empty()) CountRunning(task.batch[0], +1);
}

Scheduler::Task Scheduler::AwaitTask(bool may_poll) {
  std::unique_lock lock(mutex_);
  while (true) {
    const Time now = Clock::now();
    Task task = NextTask(now);
    const bool more = batcher_.size() > 0 || !waiting_alone_.empty();
    if (!task.empty() || (stopping_ && !more)) {
      if (more || stopping_) idle_.WakeOne();
      return task;
    }
    // What is held back by a running batch is left to that batch's thread.
    const bool held_back = running_alone_ || !waiting_alone_.empty();
    const Time next =
        held_back ? Time::max() : batcher_.NextReady(LowestAllowed()).value_or(Time::max());
    std::function<void()> handed =
        idle_.Wait(lock, may_poll ? std::min(now + poll_, next) : now, next);
    may_poll = handed != nullptr;
    if (!handed) continue;
    // This thread may be the one that would have ended a batch's delay.
    if (batcher_.size() > 0) idle_.WakeOne();
    borrowed_thread_ = std::this_thread::get_id();
    lock.unlock();
    std::exchange(handed, nullptr)();
    lock.lock();
    borrowed_thread_ = {};
  }
}

void Scheduler::Serve(Queue& queue) {
  bool after_bulk = false;
  while (true) {
    Task task = AwaitTask(!after_bulk);
    if (task.empty()) return;
    if (!task.batch.empty()) after_bulk = IsBulk(task.batch);
    RunTask(task, queue);
  }
}

void Scheduler::RunTask(Task& task, Queue& queue) {
  for (DeviceWork& work : task.unwanted) work.AnswerUnwanted();
  if (task.test_device) executor_.TestDevice();
  if (task.batch.empty()) return;
  const DeviceWork& first = task.batch[0];
  executor_.Run(task.batch, queue, [this, alone = first.alone, priority = first.flow.priority] {
    if (!alone) RunMoreUrgent(priority);
  });
  const std::lock_guard lock(mutex_);
  CountRunning(first, -1);
}

// When every queue is busy, this thread does what a free one would, for higher priorities.
void Scheduler::RunMoreUrgent(Priority running) {
  const Time now = Clock::now();
  std::unique_lock lock(mutex_);
  if (idle_.size() > 0 || spare_in_use_) return;
  Task task{.unwanted = TakeUnwanted(now)};
  if (running != Priority::kHigh) {
    task.batch =
        batcher_.Take(now, running == Priority::kLow ? Priority::kNormal : Priority::kHigh);
    StartBatch(task, now);
  }
  spare_in_use_ = true;
  lock.unlock();
  RunTask(task, device_.spare_queue());
  lock.lock();
  spare_in_use_ = false;
}

void Scheduler::Lose(const Status& cause) {
  std::unique_lock lock(mutex_);
  if (device_.memory().lost()) return;
  device_.memory().MarkLost();
  std::vector<DeviceWork> waiting = batcher_.TakeIf([](const DeviceWork&) { return true; });
  std::ranges::move(waiting_alone_, std::back_inserter(waiting));
  waiting_alone_.clear();
  lock.unlock();
  on_loss_(cause);
  device_.programs().Abandon();
  for (DeviceWork& work : waiting) work.Answer(WorkOutcome::Lost(DeviceLoss::kBeforeRunning));
}

}  // namespace pixmill
