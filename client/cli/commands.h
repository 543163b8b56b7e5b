// The subcommands. Each prints its results to standard output and returns its error.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/status.h"

namespace pixmill::cli {

struct CommonFlags {
  std::string address;
  double timeout_seconds = 300;
  bool json = false;
};

struct RunFlags {
  std::string steps;
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
};

struct BenchFlags {
  std::string steps;
  std::vector<std::string> files;
  int concurrency = 16;
  int connections = 1;
  double warmup_seconds = 1;
  double seconds = 5;
  int64_t requests = 0;  // In place of `seconds`, unless 0.
};

absl::Status Run(const CommonFlags& common, const RunFlags& flags);
absl::Status Info(const CommonFlags& common);
absl::Status Bench(const CommonFlags& common, const BenchFlags& flags);

}  // namespace pixmill::cli
