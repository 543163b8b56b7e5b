// Runs requests on devices. It knows the contract's messages, but nothing of gRPC.
#pragma once

#include <atomic>
#include <condition_variable>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "pixmill/v1/service.pb.h"
#include "server/base/thread_pool.h"
#include "server/engine/handle_table.h"
#include "server/engine/scheduler.h"
#include "server/plan/operator.h"

namespace pixmill {

// Tensor bytes travel beside the messages, so that they are never copied into or out of one.
struct Request {
  v1::RunRequest message;
  // By input name, in place of Tensor.data.
  std::map<std::string, HostBytes> data;
  // The device whose pinned memory holds `data`. Held inputs overrule it.
  int device = 0;
};

struct Reply {
  v1::RunResponse message;
  // One for each output; unused where the output has a handle.
  std::vector<HostBytes> data;
};

struct EngineOptions {
  DeviceOptions device;
  BatchPolicy batching;
  // How long a GPU's scheduler watches for the next batch before it sleeps.
  Duration poll{};
};

// Thread-safe.
class Engine {
 public:
  using Done = std::function<void(StatusOr<Reply>)>;

  // `metrics` must outlive the engine.
  static StatusOr<std::unique_ptr<Engine>> Start(const std::vector<DeviceInfo>& devices,
                                                 const TuningTable& tuning, EngineOptions options,
                                                 Operators operators, Metrics& metrics);
  // Waits for the requests in flight.
  ~Engine();
  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;

  // Plans on the caller's thread and does not wait for a device, a codec or a compiler. Calls
  // `done` exactly once, on any thread, and `done` must not block.
  void Run(Request request, Done done);
  // Run(), and wait.
  StatusOr<Reply> RunAndWait(Request request);

  // For shutting down: batches no longer wait to fill.
  void StopDelaying();
  // Brings the gauges up to date, before a scrape.
  void ReportState();

  int LeastLoadedDevice() const;
  int device_count() const { return static_cast<int>(lanes_.size()); }
  Device& device(int index) { return *lanes_[index]->device; }
  int DeviceOf(const DeviceBlock& block) const;

  HandleTable& handles() { return handles_; }
  Metrics& metrics() { return metrics_; }
  // As the flags gave them, lowered to what every device allows.
  const Limits& limits() const { return limits_; }
  const BatchPolicy& batching() const { return batching_; }

 private:
  class Job;

  struct Lane {
    std::unique_ptr<Device> device;
    std::unique_ptr<Scheduler> scheduler;
    std::atomic<int> jobs = 0;
  };

  Engine(const EngineOptions& options, Operators operators, Metrics& metrics);

  Limits limits_;
  BatchPolicy batching_;
  Operators operators_;
  Metrics& metrics_;
  std::vector<std::unique_ptr<Lane>> lanes_;
  HandleTable handles_;

  std::mutex mutex_;
  std::condition_variable idle_;
  int jobs_ = 0;
  ThreadPool host_threads_;
};

}  // namespace pixmill
