// The devices in use. One that is lost or hangs gets a new context.
#pragma once

#include <atomic>
#include <functional>
#include <future>
#include <memory>
#include <mutex>
#include <vector>

#include "server/base/ticker.h"
#include "server/engine/scheduler.h"
#include "server/plan/way_policy.h"

namespace pixmill {

struct EngineOptions {
  DeviceOptions device;
  BatchPolicy batching;
  // How long a GPU's scheduler watches for the next batch before it sleeps.
  Duration poll{};
  // A device that takes longer over one batch, copy, allocation or new context counts as hung.
  Duration hang = std::chrono::minutes(2);
  bool allow_shared_memory = false;
  WaySettings ways;
};

// One context on one device, with what feeds it.
struct DeviceWorker : std::enable_shared_from_this<DeviceWorker> {
  int index = 0;
  std::unique_ptr<Device> device;
  std::unique_ptr<Scheduler> scheduler;
  std::unique_ptr<WayPolicy> ways;
  // Its requests, and the bytes of work that they have left.
  std::atomic<int> requests = 0;
  std::atomic<int64_t> load = 0;

  // Device's calls of the same names, which give UNAVAILABLE if it hangs.
  Status Write(const std::shared_ptr<DeviceBlock>& block, int64_t offset,
               const HostBytes& bytes) const;
  Status Read(const std::shared_ptr<DeviceBlock>& block, int64_t offset,
              const HostBytes& bytes) const;
  Status Copy(std::vector<BlockCopy> copies) const;
  StatusOr<std::shared_ptr<DeviceBlock>> Allocate(int64_t bytes) const;
};

// Thread-safe.
class Fleet {
 public:
  struct Observer {
    // Whether any device works; called when that changes.
    std::function<void(bool)> health;
    // A device cannot be rebuilt, so the daemon should end.
    std::function<void(const Status&)> failure;
  };

  // `on_change` is called after each loss and each rebuild, and should not block. `operators` must
  // outlive the fleet.
  static StatusOr<std::unique_ptr<Fleet>> Open(const std::vector<DeviceInfo>& devices,
                                               const TuningTable& tuning, EngineOptions options,
                                               const Operators& operators, Metrics& metrics,
                                               std::function<void()> on_change);
  ~Fleet();
  Fleet(const Fleet&) = delete;
  Fleet& operator=(const Fleet&) = delete;

  int size() const { return static_cast<int>(slots_.size()); }
  const DeviceInfo& info(int index) const { return slots_[index].info; }
  int queues(int index) const { return slots_[index].queues; }

  // Null while it is being rebuilt.
  std::shared_ptr<DeviceWorker> worker(int index) const;
  std::vector<std::shared_ptr<DeviceWorker>> Healthy() const;
  // Null if the block's device is lost.
  std::shared_ptr<DeviceWorker> WorkerOf(const DeviceBlock& block) const;
  // UNAVAILABLE if no device works. `cost` may add to a worker's load.
  StatusOr<std::shared_ptr<DeviceWorker>> LeastLoaded(
      const std::function<int64_t(const DeviceWorker&)>& cost = {}) const;

  // Calls `resume`, which must not block, once a device works or none ever will.
  void WhenHealthy(std::function<void()> resume);
  // Tells it the present state too. Once this returns, the former observer is called no more.
  void Observe(Observer observer);

  void StopDelaying();
  void ReportState();

 private:
  struct Slot {
    DeviceInfo info;
    int queues = 0;
    // Guarded by the mutex.
    std::shared_ptr<DeviceWorker> worker;
    Duration earlier_busy_time{};
    // The supervisor's own.
    std::future<StatusOr<std::unique_ptr<Device>>> rebuilt;
    Time rebuild_started;
    int failed_rebuilds = 0;
  };

  Fleet(TuningTable tuning, EngineOptions options, const Operators& operators, Metrics& metrics,
        std::function<void()> on_change);

  void Install(int index, std::unique_ptr<Device> device);
  void Supervise();
  void Retire(Slot& slot);
  Status Rebuild(int index, Time now);
  void Announce(const Status& failure);

  const TuningTable tuning_;
  const EngineOptions options_;
  const Operators& operators_;
  Metrics& metrics_;
  const std::function<void()> on_change_;

  mutable std::mutex mutex_;
  std::vector<Slot> slots_;
  std::vector<std::function<void()>> awaiting_device_;
  Status failure_;
  bool delaying_ = true;

  std::mutex observer_mutex_;
  Observer observer_;
  bool announced_healthy_ = true;

  // The supervisor's own: lost workers that are still in use, and those being destroyed.
  std::vector<std::shared_ptr<DeviceWorker>> retired_;
  std::vector<std::future<void>> destructions_;
  std::unique_ptr<Ticker> supervisor_;
};

}  // namespace pixmill
