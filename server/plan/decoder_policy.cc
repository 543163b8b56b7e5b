#include "server/plan/decoder_policy.h"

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

DecoderPolicy::DecoderPolicy(DecoderSetting setting, const DeviceTraits& traits, int host_threads)
    : setting_(setting == DecoderSetting::kAuto && traits.Tuned("jpeg.auto") == 0
                   ? DecoderSetting::kHost
                   : setting),
      host_threads_(std::max(host_threads, 1)) {}

DecoderChoice DecoderPolicy::ChoiceAt(int load) {
  if (setting_ == DecoderSetting::kHost) return nullptr;
  return [this, load](int64_t effort) {
    return setting_ == DecoderSetting::kDevice ? Decoder::kDevice : Choose(effort, load);
  };
}

DecoderChoice DecoderPolicy::ChoiceForMany() const {
  if (setting_ == DecoderSetting::kHost) return nullptr;
  return [](int64_t /*effort*/) { return Decoder::kDevice; };
}

DecoderPolicy::Record& DecoderPolicy::RecordFor(int64_t effort) {
  return records_[BitsOf(effort) / 2];
}

// Compares the time that the device takes at this load with the host's for all the requests in
// flight, were they like this one.
Decoder DecoderPolicy::Choose(int64_t effort, int load) {
  const std::lock_guard lock(mutex_);
  Record& record = RecordFor(effort);
  if (record.host == 0) return Decoder::kHost;
  const double host = record.host * std::max(1.0, static_cast<double>(load) / host_threads_);
  AtLoad& at_load = record.loads[BitsOf(load)];
  // The first is a trial, so only one request waits for the kernels to be compiled.
  const bool trial = at_load.choices++ % kTrialPeriod == 0;
  const bool device_is_faster = at_load.device > 0 && at_load.device < host;
  return device_is_faster != trial ? Decoder::kDevice : Decoder::kHost;
}

void DecoderPolicy::StageRan(const HostStage& stage, Duration time) {
  if (stage.effort == 0 || setting_ != DecoderSetting::kAuto) return;
  const std::lock_guard lock(mutex_);
  Blend(RecordFor(stage.effort).host, Seconds(time));
}

void DecoderPolicy::BatchRan(const Plan& plan, int load, Duration time) {
  const auto on_device = std::ranges::count(plan.images, Decoder::kDevice, &DecodedImage::decoder);
  if (on_device == 0 || setting_ != DecoderSetting::kAuto) return;
  const DecodedImage& image =
      *std::ranges::find(plan.images, Decoder::kDevice, &DecodedImage::decoder);
  const double seconds = Seconds(time) / static_cast<double>(on_device);

  const std::lock_guard lock(mutex_);
  double& average = RecordFor(image.effort).loads[BitsOf(load)].device;
  // Trials are rare, so a first batch that was slow from cold must not take many to forget.
  if (load == 1 && seconds < average / 2) average = 0;
  Blend(average, seconds);
}

}  // namespace pixmill
