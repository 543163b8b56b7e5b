// Any work over a folder of files.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "client/cli/map_results.h"

namespace pixmill::cli {

struct MadeFile {
  std::string path;
  std::string bytes;
};

struct MapJob {
  // These two tell this job's results from others.
  v1::RunRequest request;
  FlagValues flags;
  std::vector<Result> results;
  // Makes those of one file, the first of `inputs`. Their paths begin with `start`. Thread-safe.
  std::function<absl::StatusOr<std::vector<MadeFile>>(const std::vector<NamedFile>& inputs,
                                                      const std::string& start, size_t position)>
      compute;
};

absl::Status MapFolder(
    const CommonFlags& common, const MapFlags& flags,
    const std::function<absl::StatusOr<MapJob>(const client::TensorClient&)>& make_job);

}  // namespace pixmill::cli
