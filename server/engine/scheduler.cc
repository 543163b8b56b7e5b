#include "server/engine/scheduler.h"

#include <algorithm>

#include "server/base/checked.h"
#include "server/plan/work.h"

namespace pixmill {
namespace {

// How often, at most, everything that waits is asked whether it is still wanted.
constexpr std::chrono::milliseconds kSweepPeriod{20};
constexpr int64_t kBulkAnswersPerThread = 256;

BatchPolicy FittedTo(Device& device, BatchPolicy policy) {
  policy.max_batch_bytes = std::min<int64_t>(
      policy.max_batch_bytes, device.memory().caps().buffer_bytes / std::ssize(device.queues()));
  return policy;
}

// Dropping the callback at once frees the request's memory before its client can ask for more.
void Answer(Scheduler::Work& work, const Scheduler::Outcome& outcome) {
  work.plan.reset();
  if (work.done) std::exchange(work.done, nullptr)(outcome);
}

// Such a batch takes long enough for its thread to sleep, and is not followed by a poll.
bool IsBulk(std::span<const Scheduler::Work> batch) {
  constexpr int64_t kLeastBytes = 32 << 20;
  int64_t bytes = 0;
  for (const Scheduler::Work& work : batch) bytes += work.bulk ? work.bytes : 0;
  return bytes >= kLeastBytes;
}

bool IsUnwanted(const Scheduler::Work& work, Time now) { return !work.patience->Check(now).ok(); }

Scheduler::Outcome Lost(Scheduler::Loss loss) { return {.status = DeviceLost(), .loss = loss}; }

}  // namespace

// Held inputs count too: a kernel's time follows the bytes that it reads.
int64_t WorkOf(const Plan& plan, const DeviceTraits& traits) {
  int64_t bytes = plan.workspace_bytes;
  for (const Buffer& buffer : plan.buffers) {
    if (buffer.place != Buffer::Place::kHostOnly && buffer.place != Buffer::Place::kWorkspace) {
      bytes += buffer.bytes;
    }
  }
  // Or its arithmetic, where that takes longer: a second of it fills a batch.
  constexpr int64_t kBytesPerTenSeconds = 10 * BatchPolicy().max_batch_bytes;
  const int64_t work_per_byte = std::max<int64_t>(1, DefaultMaxWork(traits) / kBytesPerTenSeconds);
  int64_t work = 0;
  for (const Launch& launch : plan.launches)
    work = SaturatingAdd(work, WorkOfLaunch(launch, traits));
  return std::max(bytes, std::min(work / work_per_byte, kBytesPerTenSeconds));
}

Scheduler::Scheduler(Device& device, const BatchPolicy& policy, Duration poll, Metrics& metrics,
                     std::function<void(const Status&)> on_loss)
    : device_(device),
      metrics_(metrics),
      poll_(poll),
      on_loss_(std::move(on_loss)),
      batcher_(FittedTo(device, policy)),
      couriers_(std::clamp(UsableCores() / 2, 2, 8)) {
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

void Scheduler::Submit(std::span<Work> works) {
  const Time now = Clock::now();
  std::unique_lock lock(mutex_);
  if (device_.memory().lost()) {
    lock.unlock();
    for (Work& work : works) Answer(work, Lost(Loss::kBeforeRunning));
    return;
  }
  for (Work& work : works) {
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
  // A thread on an errand looks for work next.
  if (on_errand_ != std::this_thread::get_id()) WakeOne();
}

bool Scheduler::Entrust(std::function<void()>& errand) {
  const std::lock_guard lock(mutex_);
  Waiter* const poller = poller_;
  if (poller == nullptr || poller->woken || running_ > 0 || idle_.size() < 2) return false;
  std::erase(idle_, poller);
  poller->errand = std::move(errand);
  poller->woken = true;
  return true;
}

void Scheduler::RunErrand(Waiter& waiter, std::unique_lock<std::mutex>& lock) {
  // This thread may be the one that would have ended a batch's delay.
  if (batcher_.size() > 0) WakeOne();
  on_errand_ = std::this_thread::get_id();
  lock.unlock();
  std::exchange(waiter.errand, nullptr)();
  lock.lock();
  on_errand_ = {};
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

bool Scheduler::in_driver() const {
  const std::lock_guard lock(mutex_);
  return !flights_.empty();
}

int64_t Scheduler::waiting() const {
  const std::lock_guard lock(mutex_);
  return batcher_.size() + std::ssize(waiting_alone_);
}

Duration Scheduler::busy_time() const {
  const std::lock_guard lock(mutex_);
  return busy_time_ + (running_ > 0 ? Clock::now() - busy_since_ : Duration{});
}

void Scheduler::CountRunning(bool low, bool alone, int change) {
  const Time now = Clock::now();
  if (running_ > 0) busy_time_ += now - busy_since_;
  busy_since_ = now;
  running_ += change;
  if (low) running_low_ += change;
  if (alone) running_alone_ = change > 0;
}

// LOW work never takes the last queue, so that other work need not wait for a large batch to end.
Priority Scheduler::LowestAllowed() const {
  const bool may_run_low = running_low_ == 0 || running_low_ + 1 < std::ssize(device_.queues());
  return may_run_low ? Priority::kLow : Priority::kNormal;
}

Scheduler::Task Scheduler::NextTask(Time now) {
  Task task{.test_device = std::exchange(suspected_, false)};
  if (now >= next_sweep_) {
    next_sweep_ = now + kSweepPeriod;
    task.unwanted = batcher_.TakeIf([now](const Work& work) { return IsUnwanted(work, now); });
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
  for (Work& work : task.batch) {
    if (IsUnwanted(work, now)) task.unwanted.push_back(std::exchange(work, {}));
  }
  std::erase_if(task.batch, [](const Work& work) { return work.plan == nullptr; });
  if (!task.batch.empty()) {
    CountRunning(task.batch[0].flow.priority == Priority::kLow, task.batch[0].alone, +1);
  }
}

// Waking a sleeping core and refilling its caches takes longer than a small batch does.
void Scheduler::Poll(Waiter& waiter, Time until, std::unique_lock<std::mutex>& lock) {
  poller_ = &waiter;
  lock.unlock();
  while (!waiter.woken && poller_ == &waiter && Clock::now() < until) std::this_thread::yield();
  lock.lock();
  if (poller_ == &waiter) poller_ = nullptr;
}

Scheduler::Task Scheduler::AwaitTask(Waiter& waiter, bool may_poll) {
  std::unique_lock lock(mutex_);
  while (true) {
    Task task = NextTask(Clock::now());
    const bool more = batcher_.size() > 0 || !waiting_alone_.empty();
    if (!task.empty() || (stopping_ && !more)) {
      if (more || stopping_) WakeOne();
      return task;
    }
    waiter.woken = false;
    idle_.push_back(&waiter);
    // What is held back by a running batch is left to that batch's thread.
    const bool held_back = running_alone_ || !waiting_alone_.empty();
    const Time next =
        held_back ? Time::max() : batcher_.NextReady(LowestAllowed()).value_or(Time::max());
    if (std::exchange(may_poll, false)) {
      Poll(waiter, std::min(Clock::now() + poll_, next), lock);
    }
    const auto woken = [&] { return waiter.woken.load(); };
    if (next != Time::max()) {
      waiter.wake.wait_until(lock, next, woken);
    } else {
      waiter.wake.wait(lock, woken);
    }
    std::erase(idle_, &waiter);
    may_poll = waiter.errand != nullptr;
    if (may_poll) RunErrand(waiter, lock);
  }
}

void Scheduler::Serve(Queue& queue) {
  Waiter waiter;
  bool after_bulk = false;
  while (true) {
    Task task = AwaitTask(waiter, poll_ > Duration{} && !after_bulk);
    if (task.empty()) return;
    if (!task.batch.empty()) after_bulk = IsBulk(task.batch);
    RunTask(task, queue);
  }
}

void Scheduler::RunTask(Task& task, Queue& queue) {
  for (Work& work : task.unwanted) Answer(work, {work.patience->Check(Clock::now())});
  if (task.test_device) TestDevice({});
  if (task.batch.empty()) return;
  Run(task.batch, task.batch.size(), queue);
  const std::lock_guard lock(mutex_);
  CountRunning(task.batch[0].flow.priority == Priority::kLow, task.batch[0].alone, -1);
}

void Scheduler::NoteProgress() {
  const Time now = Clock::now();
  for (Flight& flight : flights_) {
    if (flight.thread == std::this_thread::get_id()) flight.started = now;
  }
  flights_.sort([](const Flight& a, const Flight& b) { return a.started < b.started; });
}

Status Scheduler::Pause(std::span<Work> held, size_t size) {
  const Time now = Clock::now();
  std::unique_lock lock(mutex_);
  const auto flight = std::ranges::find(flights_, held.data(),
                                        [](const Flight& other) { return other.works.data(); });
  // The works have been answered, so they may not be asked anything.
  if (flight->abandoned || device_.memory().lost()) return DeviceLost();
  NoteProgress();
  const auto unwanted = [now](const Work& work) { return IsUnwanted(work, now); };
  if (std::ranges::all_of(held.first(size), unwanted)) return absl::CancelledError("");
  if (!idle_.empty() || spare_in_use_ || held[0].alone) return OkStatus();

  // Every queue is busy, so this thread does what a free one would, for higher priorities.
  Task task{.unwanted = batcher_.TakeIf(unwanted)};
  if (const Priority own = held[0].flow.priority; own != Priority::kHigh) {
    task.batch = batcher_.Take(now, own == Priority::kLow ? Priority::kNormal : Priority::kHigh);
    StartBatch(task, now);
  }
  spare_in_use_ = true;
  lock.unlock();
  RunTask(task, device_.spare_queue());
  lock.lock();
  spare_in_use_ = false;
  NoteProgress();
  return OkStatus();
}

void Scheduler::Run(std::span<Work> held, size_t size, Queue& queue, Attempt attempt) {
  const std::span<Work> batch = held.first(size);
  const auto answer_all = [&](const Outcome& outcome) {
    for (Work& work : batch) Answer(work, outcome);
  };
  if (device_.memory().lost()) return answer_all(Lost(Loss::kBeforeRunning));

  std::vector<Plan*> plans;
  for (const Work& work : batch) plans.push_back(work.plan.get());
  const Time start = Clock::now();
  const BatchManner manner{.frugal = attempt != Attempt::kFirst,
                           .wait_asleep = IsBulk(batch),
                           .pause = [&] { return Pause(held, size); }};
  BatchReport report;
  const Status status = Fly(held, [&]() -> Status {
    ASSIGN_OR_RETURN(report, RunBatch(plans, batch.front().programs, device_, queue, manner));
    return OkStatus();
  });
  if (status.ok()) {
    Count(batch, report);
    return Deliver(batch, report, start);
  }

  if (absl::IsCancelled(status)) {
    for (Work& work : batch) Answer(work, {work.patience->Check(Clock::now())});
    return;
  }

  // A driver whose context is lost may also say that it has no memory.
  if (absl::IsUnavailable(status) || size == 1) TestDevice(held);
  if (device_.memory().lost()) return answer_all(Lost(Loss::kWhileRunning));
  if (size > 1) {  // Halving finds a size that fits, or the one request at fault.
    Run(held, size / 2, queue, Attempt::kHalf);
    Run(held.subspan(size / 2), size - size / 2, queue, Attempt::kHalf);
  } else if (!absl::IsUnavailable(status)) {
    answer_all({status});
  } else if (attempt != Attempt::kRepeat) {
    Run(held, 1, queue, Attempt::kRepeat);
  } else {
    answer_all({absl::InternalError(
        StrCat("the request failed twice on a device that works: ", status.message()))});
  }
}

void Scheduler::Count(std::span<const Work> batch, const BatchReport& report) {
  const auto from_clients = static_cast<int>(std::ranges::count(batch, false, &Work::warm_up));
  if (from_clients == 0) return;
  metrics_.BatchRan(from_clients, report.launches);
  metrics_.BytesMoved(Metrics::Flow::kUploaded, report.uploaded_bytes);
  metrics_.BytesMoved(Metrics::Flow::kDownloaded, report.downloaded_bytes);
}

// Writing answers to their sockets takes longer than their batch did, and the queue would be idle.
void Scheduler::Deliver(std::span<Work> batch, const BatchReport& report, Time start) {
  const auto answer = [report, start, size = static_cast<int>(batch.size())](std::span<Work> part) {
    for (Work& work : part) {
      Answer(work, {.batch = report, .batch_size = size, .waited = start - work.submitted});
    }
  };
  if (batch.size() == 1 && (running_ == 1 || batch[0].flow.priority == Priority::kHigh)) {
    return answer(batch);
  }
  // A batch call's items write to no socket, and many threads would only contend for their call.
  const int64_t least = batch[0].bulk ? kBulkAnswersPerThread : 1;
  const size_t each = std::max(least, CeilDiv(std::ssize(batch), couriers_.size()));
  for (size_t first = 0; first < batch.size(); first += each) {
    const std::span<Work> works = batch.subspan(first, std::min(each, batch.size() - first));
    const auto part = std::make_shared<std::vector<Work>>(std::make_move_iterator(works.begin()),
                                                          std::make_move_iterator(works.end()));
    couriers_.Post(part->front().flow,
                   report.downloaded_bytes / std::ssize(batch) * std::ssize(works),
                   [answer, part] { answer(*part); });
  }
}

Status Scheduler::Fly(std::span<Work> works, const std::function<Status()>& call) {
  std::unique_lock lock(mutex_);
  const auto flight = flights_.insert(flights_.end(), {Clock::now(), works});
  lock.unlock();
  const Status status = call();
  lock.lock();
  const bool abandoned = flight->abandoned;
  flights_.erase(flight);
  return abandoned ? Lost(Loss::kHung).status : status;
}

void Scheduler::Suspect(const Status& error) {
  if (!absl::IsUnavailable(error)) return;
  const std::lock_guard lock(mutex_);
  suspected_ = true;
  WakeOne();
}

void Scheduler::TestDevice(std::span<Work> works) {
  if (device_.memory().lost()) return;
  const Status status = Fly(works, [&] { return device_.Test(); });
  if (!status.ok()) Lose(status);
}

void Scheduler::Lose(const Status& cause) {
  std::unique_lock lock(mutex_);
  if (device_.memory().lost()) return;
  device_.memory().MarkLost();
  std::vector<Work> waiting = batcher_.TakeIf([](const Work&) { return true; });
  std::ranges::move(waiting_alone_, std::back_inserter(waiting));
  waiting_alone_.clear();
  lock.unlock();
  on_loss_(cause);
  device_.programs().Abandon();
  for (Work& work : waiting) Answer(work, Lost(Loss::kBeforeRunning));
}

void Scheduler::AbandonIfHung(Time now, Duration allowed) {
  const Time time = now - allowed;
  std::vector<Work> hung;
  if (!device_.HasHung(now, allowed)) {
    const std::lock_guard lock(mutex_);
    if (flights_.empty() || flights_.front().started >= time) return;
  }
  Lose(absl::UnavailableError("it has not answered within hang-seconds"));
  {
    const std::lock_guard lock(mutex_);
    for (Flight& flight : flights_) {
      if (flight.started >= time || std::exchange(flight.abandoned, true)) continue;
      for (Work& work : flight.works) hung.push_back({.done = std::exchange(work.done, nullptr)});
    }
  }
  for (Work& work : hung) Answer(work, Lost(Loss::kHung));
}

}  // namespace pixmill
