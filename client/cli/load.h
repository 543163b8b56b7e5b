// A load generator on the client library. It shares cores with the daemon that it measures, so a
// call costs no serializing, and a response's tensors are skipped where gRPC left them.
#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "pixmill/client/tensor_client.h"

namespace pixmill::cli {

// A request with its inputs inline, and the answer that it once had.
struct LoadJob {
  v1::RunRequest request;
  v1::RunResponse expected;
};

struct LoadOptions {
  int concurrency = 1;  // Calls in flight, over all clients.
  bool stream = false;
  bool shared_inputs = false;
  bool shared_outputs = false;
  bool verify = false;            // An answer unlike the expected one counts as an error.
  std::vector<std::string> held;  // Inputs that are the same in all jobs, to be uploaded once.
};

// No call starts once any is reached.
struct LoadLimit {
  std::chrono::steady_clock::duration time = std::chrono::years(100);
  int64_t requests = INT64_MAX;
  double rate = 0;  // Call i does not start before i / rate seconds, unless this is 0.
  const std::atomic<bool>* stop = nullptr;
};

struct LoadResult {
  // By nearest rank among the calls that succeeded; 0 without any.
  double PercentileMs(int percent) const;
  int64_t errors() const;

  double seconds = 0;               // From the first call's start to the last one's end.
  std::vector<float> latencies_ms;  // Of the calls that succeeded, ascending.
  int64_t batch_size_sum = 0;
  int64_t retries = 0;
  std::map<absl::StatusCode, int64_t> errors_by_code;
  absl::Status first_error;
};

class LoadGenerator {
 public:
  // Each client has one connection, with handles and shared memory of its own. Jobs take turns.
  static absl::StatusOr<LoadGenerator> Create(const std::vector<client::TensorClient>& clients,
                                              std::vector<LoadJob> jobs,
                                              const LoadOptions& options);

  // Blocks until every call has ended. Connections stay open between runs.
  LoadResult Run(const LoadLimit& limit) const;

 private:
  struct Setup;
  class Caller;
  std::shared_ptr<const Setup> setup_;
};

}  // namespace pixmill::cli
