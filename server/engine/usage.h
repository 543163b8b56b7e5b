#pragma once

#include <array>
#include <atomic>

#include "server/base/clock.h"
#include "server/metrics/stage.h"

namespace pixmill {

// Where one request's time went, and what it cost, whether it succeeded or not. Thread-safe.
class Usage {
 public:
  // A batch call's items go through a stage side by side, so it counts as the longest of theirs.
  void RaiseStage(Stage stage, Duration time) {
    std::atomic<Duration::rep>& longest = stages_[static_cast<size_t>(stage)];
    for (Duration::rep seen = longest; seen < time.count();) {
      if (longest.compare_exchange_weak(seen, time.count())) break;
    }
  }
  // These are sums over the items.
  void AddDeviceTime(Duration time) { device_time_ += time.count(); }
  void AddCodecTime(Duration time) { codec_time_ += time.count(); }

  Duration stage(Stage stage) const { return Duration(stages_[static_cast<size_t>(stage)]); }
  Duration device_time() const { return Duration(device_time_); }
  Duration codec_time() const { return Duration(codec_time_); }

 private:
  std::array<std::atomic<Duration::rep>, kStageNames.size()> stages_{};
  std::atomic<Duration::rep> device_time_ = 0;
  std::atomic<Duration::rep> codec_time_ = 0;
};

}  // namespace pixmill
