#include "server/engine/engine.h"

#include <algorithm>
#include <future>

#include "server/engine/job.h"

namespace pixmill {

Engine::Engine(const EngineOptions& options, Operators operators, Metrics& metrics)
    : limits_(options.device.limits),
      batching_(options.batching),
      operators_(std::move(operators)),
      metrics_(metrics),
      host_threads_(UsableCores()) {}

StatusOr<std::unique_ptr<Engine>> Engine::Start(const std::vector<DeviceInfo>& devices,
                                                const TuningTable& tuning, EngineOptions options,
                                                Operators operators, Metrics& metrics) {
  std::unique_ptr<Engine> engine(new Engine(options, std::move(operators), metrics));
  options.device.programs.observer = [&metrics](const char* outcome, Duration duration) {
    metrics.ProgramBuilt(outcome, duration);
  };
  Limits& limits = engine->limits_;
  limits.max_device_bytes = limits.max_held_bytes = INT64_MAX;
  for (const DeviceInfo& info : devices) {
    auto lane = std::make_unique<Lane>();
    ASSIGN_OR_RETURN(lane->device, Device::Open(info, tuning, options.device));
    // A CPU device needs the core for its kernels.
    const Duration poll = info.gpu ? options.poll : Duration{};
    lane->scheduler = std::make_unique<Scheduler>(*lane->device, options.batching, poll, metrics);
    const DeviceMemory::Caps& caps = lane->device->memory().caps();
    limits.max_tensor_bytes = std::min(limits.max_tensor_bytes, caps.buffer_bytes);
    limits.max_device_bytes = std::min(limits.max_device_bytes, caps.total_bytes);
    limits.max_held_bytes = std::min(limits.max_held_bytes, caps.held_bytes);
    metrics.AddDevice(info.index, info.name);
    engine->lanes_.push_back(std::move(lane));
  }
  return engine;
}

Engine::~Engine() {
  StopDelaying();
  std::unique_lock lock(mutex_);
  idle_.wait(lock, [this] { return jobs_ == 0; });
}

void Engine::Run(Request request, Done done) {
  std::make_shared<Job>(*this, std::move(request), std::move(done))->Start();
}

StatusOr<Reply> Engine::RunAndWait(Request request) {
  const auto reply = std::make_shared<std::promise<StatusOr<Reply>>>();
  auto answered = reply->get_future();
  Run(std::move(request), [reply](StatusOr<Reply> result) { reply->set_value(std::move(result)); });
  return answered.get();
}

void Engine::StopDelaying() {
  for (const auto& lane : lanes_) lane->scheduler->StopDelaying();
}

void Engine::ReportState() {
  for (int i = 0; i < device_count(); ++i) {
    const DeviceMemory::Usage usage = device(i).memory().usage();
    metrics_.SetDeviceState(i, {.queue_depth = lanes_[i]->scheduler->waiting(),
                                .programs = device(i).programs().size(),
                                .workspace_bytes = usage.workspace_bytes,
                                .slab_bytes = usage.slab_bytes,
                                .held_bytes = usage.held_bytes,
                                .pinned_bytes = device(i).pinned().reserved_bytes(),
                                .limit_bytes = device(i).memory().caps().total_bytes,
                                .busy_seconds = Seconds(lanes_[i]->scheduler->busy_time())});
  }
  metrics_.SetHandleCount(handles_.size());
}

int Engine::LeastLoadedDevice() const {
  return std::ranges::min_element(lanes_, {}, [](const auto& lane) { return lane->jobs.load(); }) -
         lanes_.begin();
}

int Engine::DeviceOf(const DeviceBlock& block) const {
  return std::ranges::find(lanes_, block.memory(),
                           [](const auto& lane) { return &lane->device->memory(); }) -
         lanes_.begin();
}

}  // namespace pixmill
