#include "server/engine/fleet.h"

#include <spdlog/spdlog.h>

#include <algorithm>

#include "server/base/thread_pool.h"

namespace pixmill {
namespace {

using std::chrono::seconds;

constexpr int kRebuildAttempts = 3;

// For calls into a driver that may never return.
template <typename Call>
auto RunDetached(Call call) {
  std::packaged_task<decltype(call())()> task(std::move(call));
  auto result = task.get_future();
  std::thread(std::move(task)).detach();
  return result;
}

template <typename T>
bool IsReady(const std::future<T>& future) {
  return future.wait_for(seconds(0)) == std::future_status::ready;
}

Status AwaitCopy(const DeviceWorker& worker, std::function<Status(Device&)> copy) {
  const DeviceMemory& memory = worker.device->memory();
  if (memory.lost()) return DeviceLost();
  Status status = memory.watch()->Await(
      [kept = worker.shared_from_this(), copy = std::move(copy)] { return copy(*kept->device); });
  worker.scheduler->Suspect(status);
  return status;
}

}  // namespace

Status DeviceWorker::Write(const std::shared_ptr<DeviceBlock>& block, int64_t offset,
                           const HostBytes& bytes) const {
  return AwaitCopy(*this, [=](Device& owner) { return owner.Write(*block, offset, bytes); });
}

Status DeviceWorker::Read(const std::shared_ptr<DeviceBlock>& block, int64_t offset,
                          const HostBytes& bytes) const {
  return AwaitCopy(*this, [=](Device& owner) { return owner.Read(*block, offset, bytes); });
}

Status DeviceWorker::Copy(std::vector<BlockCopy> copies) const {
  if (copies.empty()) return OkStatus();
  return AwaitCopy(*this,
                   [copies = std::move(copies)](Device& owner) { return owner.Copy(copies); });
}

StatusOr<std::shared_ptr<DeviceBlock>> DeviceWorker::Allocate(int64_t bytes) const {
  auto block = device->memory().Allocate(bytes);
  scheduler->Suspect(block.status());
  return block;
}

Fleet::Fleet(TuningTable tuning, EngineOptions options, const Operators& operators,
             Metrics& metrics, std::function<void()> on_change)
    : tuning_(std::move(tuning)),
      options_(std::move(options)),
      operators_(operators),
      metrics_(metrics),
      on_change_(std::move(on_change)) {}

StatusOr<std::unique_ptr<Fleet>> Fleet::Open(const std::vector<DeviceInfo>& devices,
                                             const TuningTable& tuning, EngineOptions options,
                                             const Operators& operators, Metrics& metrics,
                                             std::function<void()> on_change) {
  options.device.programs.observer = [&metrics](const char* outcome, Duration duration) {
    metrics.ProgramBuilt(outcome, duration);
  };
  std::unique_ptr<Fleet> fleet(
      new Fleet(tuning, options, operators, metrics, std::move(on_change)));
  for (const DeviceInfo& info : devices) {
    StatusOr<std::unique_ptr<Device>> opened = Device::Open(info, tuning, options.device);
    if (!opened.ok()) {
      spdlog::warn("device {} ({}) is left out: {}", info.index, info.name,
                   std::string(opened.status().message()));
      continue;
    }
    std::unique_ptr<Device> device = *std::move(opened);
    fleet->slots_.push_back({.info = info, .queues = static_cast<int>(device->queues().size())});
    metrics.AddDevice(info.index, info.name);
    fleet->Install(fleet->size() - 1, std::move(device));
  }
  if (fleet->size() == 0) {
    return absl::FailedPreconditionError("no device is left to run on; the warnings above say why");
  }
  fleet->supervisor_ = std::make_unique<Ticker>(std::min<Duration>(seconds(1), options.hang / 4),
                                                [self = fleet.get()] { self->Supervise(); });
  return fleet;
}

Fleet::~Fleet() {
  std::unique_lock lock(mutex_);
  std::unique_ptr<Ticker> supervisor = std::move(supervisor_);
  lock.unlock();
  supervisor.reset();
  for (Slot& slot : slots_) {
    if (slot.worker != nullptr) retired_.push_back(std::move(slot.worker));
  }
  for (std::shared_ptr<DeviceWorker>& worker : retired_) {
    if (!worker->device->memory().lost()) continue;
    destructions_.push_back(RunDetached([last = std::move(worker)]() mutable { last.reset(); }));
  }
  retired_.clear();
  const Time deadline = Clock::now() + seconds(2);
  for (const auto& destruction : destructions_) destruction.wait_until(deadline);
}

void Fleet::Install(int index, std::unique_ptr<Device> device) {
  auto worker = std::make_shared<DeviceWorker>();
  worker->index = index;
  worker->device = std::move(device);
  // A little longer than the supervisor allows, which should be the one to notice.
  worker->device->memory().watch()->set_hang_time(options_.hang * 3 / 2);
  worker->ways = std::make_unique<WayPolicy>(operators_, options_.ways, worker->device->traits(),
                                             UsableCores());
  // A CPU device needs the core for its kernels.
  const Duration poll = info(index).gpu ? options_.poll : Duration{};
  worker->scheduler = std::make_unique<Scheduler>(
      *worker->device, options_.batching, poll, metrics_, [this, index](const Status& cause) {
        spdlog::error("device {} is lost, and will be rebuilt: {}", info(index).index,
                      std::string(cause.message()));
        metrics_.DeviceLost(index);
        const std::lock_guard lock(mutex_);
        if (supervisor_ != nullptr) supervisor_->RunNow();
      });
  const std::lock_guard lock(mutex_);
  if (!delaying_) worker->scheduler->StopDelaying();
  slots_[index].worker = std::move(worker);
}

std::shared_ptr<DeviceWorker> Fleet::worker(int index) const {
  const std::lock_guard lock(mutex_);
  const std::shared_ptr<DeviceWorker>& worker = slots_[index].worker;
  return worker == nullptr || worker->device->memory().lost() ? nullptr : worker;
}

std::vector<std::shared_ptr<DeviceWorker>> Fleet::Healthy() const {
  std::vector<std::shared_ptr<DeviceWorker>> healthy;
  for (int i = 0; i < size(); ++i) {
    if (std::shared_ptr<DeviceWorker> found = worker(i)) healthy.push_back(std::move(found));
  }
  return healthy;
}

std::shared_ptr<DeviceWorker> Fleet::WorkerOf(const DeviceBlock& block) const {
  for (const std::shared_ptr<DeviceWorker>& worker : Healthy()) {
    if (&worker->device->memory() == block.memory()) return worker;
  }
  return nullptr;
}

StatusOr<std::shared_ptr<DeviceWorker>> Fleet::LeastLoaded(
    const std::function<int64_t(const DeviceWorker&)>& cost) const {
  const std::vector<std::shared_ptr<DeviceWorker>> healthy = Healthy();
  if (healthy.empty()) return absl::UnavailableError("no device works just now");
  return *std::ranges::min_element(healthy, {}, [&](const std::shared_ptr<DeviceWorker>& worker) {
    return worker->load + (cost ? cost(*worker) : 0);
  });
}

void Fleet::WhenHealthy(std::function<void()> resume) {
  const std::lock_guard lock(mutex_);
  awaiting_device_.push_back(std::move(resume));
  supervisor_->RunNow();
}

void Fleet::Observe(Observer observer) {
  const std::lock_guard lock(observer_mutex_);
  observer_ = std::move(observer);
  if (observer_.health) observer_.health(announced_healthy_);
  if (observer_.failure && !failure_.ok()) observer_.failure(failure_);
}

void Fleet::Supervise() {
  const Time now = Clock::now();
  Status failure;
  for (int i = 0; i < size(); ++i) {
    Slot& slot = slots_[i];
    if (slot.worker != nullptr) {
      slot.worker->scheduler->AbandonIfHung(now, options_.hang);
      if (slot.worker->device->memory().lost()) Retire(slot);
    }
    if (slot.worker == nullptr && failure_.ok()) failure.Update(Rebuild(i, now));
  }
  for (std::shared_ptr<DeviceWorker>& worker : retired_) {
    worker->scheduler->AbandonIfHung(now, options_.hang);
    if (worker.use_count() > 1 || worker->scheduler->in_driver()) continue;
    destructions_.push_back(RunDetached([last = std::move(worker)]() mutable { last.reset(); }));
  }
  std::erase(retired_, nullptr);
  std::erase_if(destructions_, IsReady<void>);
  Announce(failure);
}

void Fleet::Retire(Slot& slot) {
  {
    const std::lock_guard lock(mutex_);
    slot.earlier_busy_time += slot.worker->scheduler->busy_time();
    retired_.push_back(std::move(slot.worker));
  }
  slot.failed_rebuilds = 0;
  on_change_();
}

Status Fleet::Rebuild(int index, Time now) {
  Slot& slot = slots_[index];
  const std::string name = StrCat("device ", slot.info.index);
  if (!slot.rebuilt.valid()) {
    if (now < slot.rebuild_started + seconds(slot.failed_rebuilds)) return OkStatus();
    slot.rebuild_started = now;
    slot.rebuilt = RunDetached([info = slot.info, tuning = tuning_, options = options_.device] {
      return Device::Open(info, tuning, options);
    });
    Announce(OkStatus());
  }
  // Most rebuilds end within this, and requests are waiting.
  if (slot.rebuilt.wait_for(std::chrono::milliseconds(250)) != std::future_status::ready) {
    if (now - slot.rebuild_started < options_.hang) return OkStatus();
    return absl::UnavailableError(StrCat("rebuilding ", name, " has hung"));
  }
  StatusOr<std::unique_ptr<Device>> device = slot.rebuilt.get();
  if (device.ok()) {
    Install(index, *std::move(device));
    spdlog::info("{} works again", name);
    on_change_();
    return OkStatus();
  }
  Status failure = Within(StrCat(name, " cannot be rebuilt"), device.status());
  if (++slot.failed_rebuilds == kRebuildAttempts) return failure;
  spdlog::warn("{}; trying again", std::string(failure.message()));
  return OkStatus();
}

void Fleet::Announce(const Status& failure) {
  const bool healthy = !Healthy().empty();
  {
    const std::lock_guard lock(observer_mutex_);
    if (std::exchange(announced_healthy_, healthy) != healthy && observer_.health) {
      observer_.health(healthy);
    }
    failure_.Update(failure);
    if (!failure.ok() && observer_.failure) observer_.failure(failure);
  }
  if (!healthy && failure_.ok()) return;
  std::unique_lock lock(mutex_);
  const std::vector<std::function<void()>> awaiting_device = std::exchange(awaiting_device_, {});
  lock.unlock();
  for (const auto& resume : awaiting_device) resume();
}

void Fleet::StopDelaying() {
  const std::lock_guard lock(mutex_);
  delaying_ = false;
  for (const Slot& slot : slots_) {
    if (slot.worker != nullptr) slot.worker->scheduler->StopDelaying();
  }
}

void Fleet::ReportState() {
  for (int i = 0; i < size(); ++i) {
    const std::shared_ptr<DeviceWorker> current = worker(i);
    if (current == nullptr) {
      metrics_.SetDeviceState(i, {});
      continue;
    }
    std::unique_lock lock(mutex_);
    const Duration earlier = slots_[i].earlier_busy_time;
    lock.unlock();
    Device& device = *current->device;
    const DeviceMemory::Usage usage = device.memory().usage();
    metrics_.SetDeviceState(i,
                            {.healthy = true,
                             .queue_depth = current->scheduler->waiting(),
                             .programs = device.programs().size(),
                             .workspace_bytes = usage.workspace_bytes,
                             .slab_bytes = usage.slab_bytes,
                             .held_bytes = usage.held_bytes,
                             .pinned_bytes = device.pinned().reserved_bytes(),
                             .limit_bytes = device.memory().caps().total_bytes,
                             .held_limit_bytes = device.memory().caps().held_bytes,
                             .busy_seconds = Seconds(earlier + current->scheduler->busy_time())});
  }
}

}  // namespace pixmill
