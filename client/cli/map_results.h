// The files that `pixmill map` writes for each input.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "client/cli/commands.h"

namespace pixmill::cli {

// One of the files that each input gives.
struct Result {
  std::string step;                     // Empty for the last.
  std::string suffix;                   // Between the stem and the extension.
  std::vector<std::string> extensions;  // Several where only the daemon's answer can tell.
};

absl::StatusOr<std::vector<Result>> ResultsOf(const MapFlags& flags, const Work& work);

absl::Status CheckInputsAreSpared(const MapFlags& flags,
                                  const std::vector<std::filesystem::path>& files,
                                  const std::vector<std::filesystem::path>& stems,
                                  const std::vector<Result>& results);

}  // namespace pixmill::cli
