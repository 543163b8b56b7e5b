#pragma once

#include <atomic>
#include <functional>
#include <span>

#include "server/engine/device_work.h"
#include "server/engine/fair_pool.h"
#include "server/engine/hang_watch.h"
#include "server/metrics/metrics.h"

namespace pixmill {

// Runs batches on one device and answers their works. When a batch fails, it finds out whether one
// request or the device is at fault. Thread-safe.
class BatchExecutor {
 public:
  // `on_loss` marks the device as lost. It may be called more than once.
  BatchExecutor(Device& device, Metrics& metrics, std::function<void(const Status&)> on_loss);

  // Blocks, and sees to it that every work is answered. `between_slices` is called now and then
  // during a long batch, and may run another.
  void Run(std::span<DeviceWork> batch, Queue& queue, const std::function<void()>& between_slices);
  // Blocks. `held` are the works that a hang would hold up.
  void TestDevice(std::span<DeviceWork> held = {});
  // Gives the device up if something has been inside its driver for longer than `allowed`.
  void AbandonIfHung(Time now, Duration allowed);

  // Whether some thread is inside the driver.
  bool in_driver() const { return !hang_watch_.empty(); }

 private:
  enum class Attempt { kFirst, kHalf, kRepeat };

  // Runs the first `size` of the works that this thread holds.
  void RunPart(std::span<DeviceWork> held, size_t size, Queue& queue, Attempt attempt,
               const std::function<void()>& between_slices);
  void Count(std::span<const DeviceWork> batch, const BatchReport& report);
  void Deliver(std::span<DeviceWork> batch, const BatchReport& report, Time start);

  Device& device_;
  Metrics& metrics_;
  const std::function<void(const Status&)> on_loss_;
  HangWatch hang_watch_;
  std::atomic<int> running_ = 0;
  FairPool answer_threads_;
};

}  // namespace pixmill
