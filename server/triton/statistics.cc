#include "server/triton/statistics.h"

#include <algorithm>
#include <cmath>

namespace pixmill::triton {

void Statistics::Succeeded(const std::string& model, Duration duration, const BatchReply& reply,
                           const Usage& usage) {
  const std::lock_guard lock(mutex_);
  Counts& counts = counts_[model];
  ++counts.successes;
  counts.items += std::ssize(reply.placements);
  counts.batches += reply.batches;
  counts.success_time += duration;
  counts.queue_time += std::chrono::microseconds(reply.message.stats().queue_micros());
  counts.input_time += usage.stage(Stage::kDecode) + usage.stage(Stage::kUpload);
  counts.output_time += usage.stage(Stage::kDownload) + usage.stage(Stage::kEncode);
  counts.kernel_time += std::chrono::microseconds(reply.message.stats().kernel_micros());
  counts.last = std::chrono::system_clock::now();
}

void Statistics::Failed(const std::string& model, Duration duration) {
  const std::lock_guard lock(mutex_);
  Counts& counts = counts_[model];
  ++counts.failures;
  counts.failure_time += duration;
  counts.last = std::chrono::system_clock::now();
}

void Statistics::Report(const std::string& model,
                        inference::ModelStatisticsResponse::Model& report) const {
  const std::lock_guard lock(mutex_);
  const auto found = counts_.find(model);
  const Counts counts = found == counts_.end() ? Counts() : found->second;
  report.set_last_inference(counts.last.time_since_epoch() / std::chrono::milliseconds(1));
  report.set_inference_count(counts.items);
  report.set_execution_count(counts.items == 0 ? 0 : std::max(1LL, std::llround(counts.batches)));
  const auto set = [](inference::ModelStatisticsResponse::Duration& entry, int64_t count,
                      Duration time) {
    entry.set_count(count);
    entry.set_ns(time / std::chrono::nanoseconds(1));
  };
  auto& durations = *report.mutable_inference_stats();
  set(*durations.mutable_success(), counts.successes, counts.success_time);
  set(*durations.mutable_fail(), counts.failures, counts.failure_time);
  set(*durations.mutable_queue(), counts.successes, counts.queue_time);
  set(*durations.mutable_compute_input(), counts.successes, counts.input_time);
  set(*durations.mutable_compute_infer(), counts.successes, counts.kernel_time);
  set(*durations.mutable_compute_output(), counts.successes, counts.output_time);
}

}  // namespace pixmill::triton
