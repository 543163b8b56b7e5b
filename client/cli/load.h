// A closed-loop load generator. It shares cores with the daemon that it measures, so a call costs
// no serializing, and a response's tensors are skipped where gRPC left them.
#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "pixmill/v1/service.pb.h"

namespace pixmill::cli {

struct LoadOptions {
  std::string address;
  int concurrency = 1;  // Calls in flight, over all connections.
  int connections = 1;
  std::chrono::milliseconds timeout{};  // Of one call.
};

// No call starts once either is reached.
struct LoadLimit {
  std::chrono::steady_clock::duration time = std::chrono::years(100);
  int64_t requests = INT64_MAX;
};

struct LoadResult {
  // By nearest rank among the calls that succeeded; 0 without any.
  double PercentileMs(int percent) const;

  double seconds = 0;               // From the first call's start to the last one's end.
  std::vector<float> latencies_ms;  // Of the calls that succeeded, ascending.
  int64_t batch_size_sum = 0;
  int64_t errors = 0;
  absl::Status first_error;
};

class LoadGenerator {
 public:
  explicit LoadGenerator(const LoadOptions& options);
  ~LoadGenerator();

  // Requests take turns, in the order added.
  absl::Status Add(const v1::RunRequest& request);

  // Blocks until every call has ended. Needs a request. Connections stay open between runs.
  LoadResult Run(const LoadLimit& limit);

 private:
  struct Target;
  class Worker;
  std::unique_ptr<Target> target_;
};

}  // namespace pixmill::cli
