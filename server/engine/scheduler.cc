#include "server/engine/scheduler.h"

#include <algorithm>

namespace pixmill {
namespace {

// Held inputs count too: a kernel's time follows the bytes that it reads.
int64_t WorkOf(const Plan& plan) {
  int64_t bytes = plan.workspace_bytes;
  for (const Buffer& buffer : plan.buffers) {
    if (buffer.place != Buffer::Place::kHostOnly && buffer.place != Buffer::Place::kWorkspace) {
      bytes += buffer.bytes;
    }
  }
  return bytes;
}

BatchPolicy FittedTo(Device& device, BatchPolicy policy) {
  policy.max_batch_bytes = std::min<int64_t>(
      policy.max_batch_bytes, device.memory().caps().buffer_bytes / std::ssize(device.queues()));
  return policy;
}

}  // namespace

Scheduler::Scheduler(Device& device, const BatchPolicy& policy, Duration poll, Metrics& metrics)
    : device_(device), metrics_(metrics), poll_(poll), batcher_(FittedTo(device, policy)) {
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

void Scheduler::Submit(Work work) {
  std::string kind = BatchKind(*work.plan);
  const int64_t bytes = WorkOf(*work.plan);
  const Time now = work.submitted = Clock::now();
  const std::lock_guard lock(mutex_);
  batcher_.Add(std::move(kind), bytes, std::move(work), now);
  WakeOne();
}

void Scheduler::WakeOne() {
  if (idle_.empty()) return;
  idle_.back()->woken = true;
  idle_.back()->wake.notify_one();
  idle_.pop_back();
}

void Scheduler::StopDelaying() {
  const std::lock_guard lock(mutex_);
  batcher_.StopDelaying();
  while (!idle_.empty()) WakeOne();
}

int64_t Scheduler::waiting() const {
  const std::lock_guard lock(mutex_);
  return batcher_.size();
}

Duration Scheduler::busy_time() const {
  const std::lock_guard lock(mutex_);
  return busy_time_ + (running_ > 0 ? Clock::now() - busy_since_ : Duration{});
}

void Scheduler::CountRunning(int change) {
  const std::lock_guard lock(mutex_);
  const Time now = Clock::now();
  if (running_ > 0) busy_time_ += now - busy_since_;
  busy_since_ = now;
  running_ += change;
}

// Waking a sleeping core and refilling its caches takes longer than a small batch does.
void Scheduler::Poll(const Waiter& waiter, Time until, std::unique_lock<std::mutex>& lock) {
  poller_ = &waiter;
  lock.unlock();
  while (!waiter.woken && poller_ == &waiter && Clock::now() < until) std::this_thread::yield();
  lock.lock();
}

// Empty only when it is time to stop.
std::vector<Scheduler::Work> Scheduler::AwaitBatch(Waiter& waiter) {
  bool may_poll = poll_ > Duration{};
  std::unique_lock lock(mutex_);
  while (true) {
    std::vector<Work> batch = batcher_.Take(Clock::now());
    if (!batch.empty() && batcher_.size() > 0) WakeOne();
    if (!batch.empty() || (stopping_ && batcher_.size() == 0)) return batch;
    waiter.woken = false;
    idle_.push_back(&waiter);
    const std::optional<Time> next = batcher_.NextReady();
    if (std::exchange(may_poll, false)) {
      Poll(waiter, std::min(Clock::now() + poll_, next.value_or(Time::max())), lock);
    }
    const auto woken = [&] { return waiter.woken.load(); };
    if (next) {
      waiter.wake.wait_until(lock, *next, woken);
    } else {
      waiter.wake.wait(lock, woken);
    }
    std::erase(idle_, &waiter);
  }
}

void Scheduler::Serve(Queue& queue) {
  Waiter waiter;
  while (true) {
    std::vector<Work> batch = AwaitBatch(waiter);
    if (batch.empty()) return;
    Run(batch, queue);
  }
}

void Scheduler::Run(std::span<Work> batch, Queue& queue) {
  std::vector<Plan*> plans;
  for (const Work& work : batch) plans.push_back(work.plan);
  const Time start = Clock::now();
  CountRunning(+1);
  const StatusOr<BatchReport> report = RunBatch(plans, batch.front().programs, device_, queue);
  CountRunning(-1);

  if (!report.ok()) {
    if (batch.size() == 1) return batch.front().done(report.status());
    // Halving finds a size that fits, or the one request at fault.
    Run(batch.first(batch.size() / 2), queue);
    Run(batch.subspan(batch.size() / 2), queue);
    return;
  }
  const int size = static_cast<int>(batch.size());
  metrics_.BatchRan(size, report->launches);
  metrics_.BytesMoved(Metrics::Flow::kUploaded, report->uploaded_bytes);
  metrics_.BytesMoved(Metrics::Flow::kDownloaded, report->downloaded_bytes);
  for (Work& work : batch) {
    // Dropping the callback at once frees the request's memory before its client can ask for more.
    std::exchange(work.done, nullptr)(Outcome{*report, size, start - work.submitted});
  }
}

}  // namespace pixmill
