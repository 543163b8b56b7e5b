// Chooses between the host's way and the device's, from the time each has taken. It has no clock of
// its own.
#pragma once

#include <map>
#include <mutex>
#include <utility>

#include "server/base/clock.h"
#include "server/plan/operator.h"

namespace pixmill {

enum class WaySetting { kAuto, kHost, kDevice };
// An operator that is not listed has kAuto.
using WaySettings = std::map<v1::Step::OpCase, WaySetting>;

// One for each device. Thread-safe.
class WayPolicy {
 public:
  // One step in this many goes the slower way, so that its figures stay fresh.
  static constexpr int kTrialPeriod = 256;
  // A batch call with this many items is not worth a trial: one on the host would hold up the rest.
  static constexpr int kManyItems = 8;

  WayPolicy(const Operators& operators, const WaySettings& settings, const DeviceTraits& traits,
            int host_threads);

  // For Planner::set_way_chooser(). `load` is the device's requests in flight, this one included.
  // Both results point to this policy.
  WayChooser ChooserAt(int load);
  WayChooser ChooserForMany() const;

  // Both ignore what has no bearing on the choice. This `time` leaves out waiting.
  void StageRan(const HostStage& stage, Duration time);
  // This one includes the wait for a queue. `load` is as it was for ChooserAt().
  void BatchRan(const Plan& plan, int load, Duration time);

 private:
  // Times are in seconds; 0 is not measured.
  struct AtLoad {
    double device = 0;
    int64_t choices = 0;
  };
  // For an operator's steps whose efforts are within a factor of four.
  struct Record {
    double host = 0;
    // By the bits of the load, since a batch's time is far from in proportion to its size.
    std::map<int, AtLoad> loads;
  };

  WaySetting SettingOf(const Offer& offer) const;
  Way Choose(const Offer& offer, int load);
  Record& RecordFor(const Offer& offer);

  // By operator; all others always try the device.
  std::map<int, WaySetting> settings_;
  int host_threads_;
  std::mutex mutex_;
  std::map<std::pair<int, int>, Record> records_;
};

}  // namespace pixmill
