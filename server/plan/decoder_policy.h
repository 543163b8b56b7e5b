// Chooses who decodes a JPEG file, from what each decoder has taken. It has no clock of its own.
#pragma once

#include <map>
#include <mutex>

#include "server/base/clock.h"
#include "server/plan/plan.h"

namespace pixmill {

// --jpeg-decoder
enum class DecoderSetting { kAuto, kHost, kDevice };

// One for each device. Thread-safe.
class DecoderPolicy {
 public:
  // One file in this many goes to the slower decoder, so that its figures stay fresh.
  static constexpr int kTrialPeriod = 256;

  DecoderPolicy(DecoderSetting setting, const DeviceTraits& traits, int host_threads);

  // For Planner::set_decoder_choice(). `load` is the device's requests in flight, this one
  // included. The result points to this policy.
  DecoderChoice ChoiceAt(int load);
  // For the items of a batch call that are too many to be worth a trial. A file on the host would
  // hold up all the others. Null if the host decodes every file.
  static constexpr int kManyFiles = 8;
  DecoderChoice ChoiceForMany() const;

  // Both ignore what has no bearing on the choice. This `time` leaves out waiting.
  void StageRan(const HostStage& stage, Duration time);
  // This one includes the wait for a queue. `load` is as it was for ChoiceAt().
  void BatchRan(const Plan& plan, int load, Duration time);

 private:
  // Times are in seconds; 0 is not measured.
  struct AtLoad {
    double device = 0;
    int64_t choices = 0;
  };
  // For files whose efforts are within a factor of four.
  struct Record {
    double host = 0;
    // By the bits of the load, since a batch's time is far from in proportion to its size.
    std::map<int, AtLoad> loads;
  };

  Decoder Choose(int64_t effort, int load);
  Record& RecordFor(int64_t effort);

  DecoderSetting setting_;
  int host_threads_;
  std::mutex mutex_;
  std::map<int, Record> records_;
};

}  // namespace pixmill
