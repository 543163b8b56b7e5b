// The subcommands. Each prints its results to standard output and returns its error.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "client/cli/connect.h"
#include "client/cli/operator_flags.h"
#include "client/cli/request.h"

namespace pixmill::cli {

struct RunFlags {
  WorkFlags work;
  std::vector<std::string> outputs;
  std::string format;  // As in MapFlags, for outputs without an extension.
  FlagValues pictures;
};

struct MapFlags {
  WorkFlags work;
  std::string input_folder;
  std::string output_folder;
  std::vector<std::string> outputs;  // Names of steps. None means the usual outputs.
  std::string format;                // An extension without its dot. Empty follows the result.
  FlagValues pictures;
  int concurrency = 16;
  bool progress = false;
  bool overwrite = false;
  bool skip_existing = false;
};

struct BenchFlags {
  WorkFlags work;
  std::vector<std::string> files;
  std::vector<std::string> held;
  int concurrency = 16;
  int connections = 1;
  bool stream = false;
  std::string shared;  // "inputs", "outputs", "both" or empty.
  bool verify = false;
  double rate = 0;  // 0 sets no limit.
  double warmup_seconds = 1;
  double seconds = 5;
  int64_t requests = 0;  // In place of `seconds`, unless 0.
};

absl::Status Run(const CommonFlags& common, const RunFlags& flags);
absl::Status Info(const CommonFlags& common);
absl::Status Probe(const CommonFlags& common, const std::vector<std::string>& files);
absl::Status Map(const CommonFlags& common, const MapFlags& flags);
absl::Status Bench(const CommonFlags& common, const BenchFlags& flags);

}  // namespace pixmill::cli
