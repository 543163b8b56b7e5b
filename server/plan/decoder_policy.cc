#include "server/plan/decoder_policy.h"

#include <algorithm>
#include <bit>

namespace pixmill {
namespace {

// A moving average. One stall must not decide for long, so a sample counts for at most twice it.
void Blend(double& average, double sample) {
  average = average == 0 ? sample : average + (std::min(sample, 2 * average) - average) / 8;
}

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

DecoderPolicy::Record& DecoderPolicy::RecordFor(int64_t effort) {
  return records_[static_cast<int>(std::bit_width(static_cast<uint64_t>(effort))) / 2];
}

// Compares how long each would take for all the requests in flight, were they like this one.
Decoder DecoderPolicy::Choose(int64_t effort, int load) {
  const std::lock_guard lock(mutex_);
  Record& record = RecordFor(effort);
  if (record.host == 0) return Decoder::kHost;
  const double host = record.host * std::max(1.0, static_cast<double>(load) / host_threads_);
  const double device = record.device_first + record.device_further * std::max(load - 1, 0);
  const bool trial = ++record.choices % kTrialPeriod == 0;
  return (device < host) != trial ? Decoder::kDevice : Decoder::kHost;
}

void DecoderPolicy::StageRan(const HostStage& stage, Duration time) {
  if (stage.effort == 0 || setting_ != DecoderSetting::kAuto) return;
  const std::lock_guard lock(mutex_);
  Blend(RecordFor(stage.effort).host, Seconds(time));
}

void DecoderPolicy::BatchRan(const Plan& plan, int batch_size, Duration time) {
  const auto on_device = std::ranges::count(plan.images, Decoder::kDevice, &DecodedImage::decoder);
  if (on_device == 0 || setting_ != DecoderSetting::kAuto) return;
  const DecodedImage& image =
      *std::ranges::find(plan.images, Decoder::kDevice, &DecodedImage::decoder);
  const double seconds = Seconds(time) / static_cast<double>(on_device);

  const std::lock_guard lock(mutex_);
  Record& record = RecordFor(image.effort);
  if (batch_size == 1) {
    // Trials are rare, so a first batch that was slow from cold must not take many to forget.
    if (seconds < record.device_first / 2) record.device_first = 0;
    Blend(record.device_first, seconds);
    // A trial runs alone, and cannot show that batches have become cheaper.
    record.device_further *= 0.9;
  } else {
    if (record.device_first == 0 || seconds < record.device_first) record.device_first = seconds;
    // Every request of a batch reports it, so each has a share of one batch's weight.
    const double further = (seconds - record.device_first) / (batch_size - 1);
    record.device_further += (further - record.device_further) / (4.0 * batch_size);
  }
}

}  // namespace pixmill
