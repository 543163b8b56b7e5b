// One plan on its way through a device's scheduler, and what becomes of it.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "server/batch/fair_order.h"
#include "server/engine/batch_runner.h"
#include "server/engine/request.h"

namespace pixmill {

enum class DeviceLoss {
  kNone,
  kBeforeRunning,
  kWhileRunning,
  // While running, and the driver has not returned: it may still use the plan's bytes.
  kHung,
};

struct WorkOutcome {
  static WorkOutcome Lost(DeviceLoss loss) { return {.status = DeviceLost(), .loss = loss}; }

  Status status;
  DeviceLoss loss = DeviceLoss::kNone;
  BatchReport batch;
  int batch_size = 0;
  Duration waited{};
  // Its share of the time that its batch had on the device.
  Duration device_time{};
};

struct DeviceWork {
  // As RunBatch() needs it.
  std::shared_ptr<Plan> plan;
  std::vector<std::shared_ptr<Program>> programs;
  // BatchKind() of the plan; or, if it `varies`, one for all plans of its random graph.
  std::string kind;
  bool varies = false;
  // WorkOf() the plan.
  int64_t bytes = 0;
  Flow flow;
  // Alive until `done`.
  const StopCondition* stop_condition = nullptr;
  // With nothing else on the device, so that a fault can only be its own.
  bool alone = false;
  bool warm_up = false;
  // An item of a batch call, whose client needs the host's cores more than a quick answer.
  bool bulk = false;
  // Called once, on any thread, and must not block.
  std::function<void(const WorkOutcome&)> done;
  Time submitted;

  bool IsUnwanted(Time now) const { return !stop_condition->Check(now).ok(); }
  void Answer(const WorkOutcome& outcome);
  // Answers that it has expired or been cancelled.
  void AnswerUnwanted() {
    const Time now = Clock::now();
    Answer({.status = stop_condition->Check(now), .waited = now - submitted});
  }
};

// The bytes that a plan's time on the device follows.
int64_t WorkOf(const Plan& plan, const DeviceTraits& traits);
// Such a batch takes long enough for its thread to sleep, and is not followed by a poll.
bool IsBulk(std::span<const DeviceWork> batch);

}  // namespace pixmill
