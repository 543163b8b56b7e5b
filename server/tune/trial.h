// Runs a probe on a device, without an engine.
#pragma once

#include <future>
#include <memory>
#include <vector>

#include "server/device/device.h"
#include "server/plan/planner.h"
#include "server/tune/probes.h"

namespace pixmill {

// A probe's request with its inputs.
struct Workload {
  const Probe* probe = nullptr;
  v1::RunRequest request;
  std::vector<Tensor> inputs;
};

// One workload as planned for one device and tuning.
struct Trial {
  const Workload* workload = nullptr;
  std::unique_ptr<Planner> planner;
  Plan plan;
  // For the caller to ask for.
  std::shared_future<ProgramCache::Result> programs;
};

StatusOr<Workload> MakeWorkload(const Probe& probe, bool gpu, bool timed);
StatusOr<Trial> PlanTrial(const Operators& operators, const Workload& workload,
                          const DeviceTraits& traits);

// Gives the kernels' time. Blocks.
StatusOr<Duration> RunOnce(Device& device, Trial& trial);
// Runs it, and gives DATA_LOSS for a wrong result. `expected` is worked out by the first call, and
// kept for the rest.
Status CheckResult(Device& device, Trial& trial, std::vector<double>& expected);

}  // namespace pixmill
