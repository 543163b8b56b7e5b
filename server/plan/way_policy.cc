#include "server/plan/way_policy.h"

#include <algorithm>
#include <bit>

namespace pixmill {
namespace {

// A moving average. One stall must not decide for long, so a sample counts for at most twice it.
void Blend(double& average, double sample) {
  average = average == 0 ? sample : average + (std::min(sample, 2 * average) - average) / 8;
}

int BitsOf(int64_t count) { return static_cast<int>(std::bit_width(static_cast<uint64_t>(count))); }

}  // namespace

WayPolicy::WayPolicy(const Operators& operators, const WaySettings& settings,
                     const DeviceTraits& traits, int host_threads)
    : host_threads_(std::max(host_threads, 1)) {
  for (const auto& [number, op] : operators) {
    const auto given = settings.find(number);
    if (given != settings.end() && given->second != WaySetting::kAuto) {
      settings_[number] = given->second;
    } else if (op.auto_knob != nullptr) {
      settings_[number] = traits.Tuned(op.auto_knob) != 0 ? WaySetting::kAuto : WaySetting::kHost;
    }
  }
}

WaySetting WayPolicy::SettingOf(const Offer& offer) const {
  if (offer.effort == 0) return WaySetting::kHost;
  const auto found = settings_.find(offer.op);
  return found != settings_.end() ? found->second : WaySetting::kDevice;
}

WayChooser WayPolicy::ChooserAt(int load) {
  return [this, load](const Offer& offer) {
    const WaySetting setting = SettingOf(offer);
    if (setting == WaySetting::kAuto) return Choose(offer, load);
    return setting == WaySetting::kHost ? Way::kHost : Way::kDevice;
  };
}

WayChooser WayPolicy::ChooserForMany() const {
  return [this](const Offer& offer) {
    return SettingOf(offer) == WaySetting::kHost ? Way::kHost : Way::kDevice;
  };
}

WayPolicy::Record& WayPolicy::RecordFor(const Offer& offer) {
  return records_[{offer.op, BitsOf(offer.effort) / 2}];
}

// Compares the time that the device takes at this load with the host's for all the requests in
// flight, were they like this one.
Way WayPolicy::Choose(const Offer& offer, int load) {
  const std::lock_guard lock(mutex_);
  Record& record = RecordFor(offer);
  if (record.host == 0) return Way::kHost;
  const double host = record.host * std::max(1.0, static_cast<double>(load) / host_threads_);
  AtLoad& at_load = record.loads[BitsOf(load)];
  // The first is a trial, so only one request waits for the kernels to be compiled.
  const bool trial = at_load.choices++ % kTrialPeriod == 0;
  const bool device_is_faster = at_load.device > 0 && at_load.device < host;
  return device_is_faster != trial ? Way::kDevice : Way::kHost;
}

void WayPolicy::StageRan(const HostStage& stage, Duration time) {
  if (SettingOf(stage.offer) != WaySetting::kAuto) return;
  const std::lock_guard lock(mutex_);
  Blend(RecordFor(stage.offer).host, Seconds(time));
}

void WayPolicy::BatchRan(const Plan& plan, int load, Duration time) {
  for (const Attempt& attempt : plan.attempts) {
    if (SettingOf(attempt.offer) != WaySetting::kAuto) continue;
    // A plan's attempts cannot be timed apart, so each gets an equal share.
    const double seconds = Seconds(time) / static_cast<double>(plan.attempts.size());
    const std::lock_guard lock(mutex_);
    double& average = RecordFor(attempt.offer).loads[BitsOf(load)].device;
    // Trials are rare, so a first batch that was slow from cold must not take many to forget.
    if (load == 1 && seconds < average / 2) average = 0;
    Blend(average, seconds);
  }
}

}  // namespace pixmill
