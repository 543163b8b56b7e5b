#pragma once

#include <map>
#include <mutex>
#include <string>

#include "inference/inference.pb.h"
#include "server/base/clock.h"
#include "server/engine/engine.h"

namespace pixmill::triton {

// What ModelStatistics reports: this front end's requests, by model, across reloads. Thread-safe.
class Statistics {
 public:
  void Succeeded(const std::string& model, Duration duration, const BatchReply& reply,
                 const Usage& usage);
  void Failed(const std::string& model, Duration duration);
  void Report(const std::string& model, inference::ModelStatisticsResponse::Model& report) const;

 private:
  struct Counts {
    int64_t successes = 0;
    int64_t failures = 0;
    int64_t items = 0;
    // Batches mix models, so each item counts as its share of one.
    double batches = 0;
    Duration success_time{};
    Duration failure_time{};
    Duration queue_time{};
    Duration input_time{};
    Duration kernel_time{};
    Duration output_time{};
    std::chrono::system_clock::time_point last;
  };

  mutable std::mutex mutex_;
  std::map<std::string, Counts> counts_;
};

}  // namespace pixmill::triton
