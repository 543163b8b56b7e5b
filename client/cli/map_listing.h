// The files that `pixmill map` finds in its input folder.
#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "client/cli/commands.h"

namespace pixmill::cli {

struct Listing {
  std::vector<std::filesystem::path> files;  // Relative to the input folder, sorted.
  // These two by the whole path.
  std::map<std::string, std::string> skipped;  // With the reason.
  std::map<std::string, absl::Status> failures;
};

// Takes what is an image or an array by its extension or by its first bytes.
Listing ListInputs(const MapFlags& flags);

// Each file's path without its extension, unless two would then be the same, as for a.jpg and
// a.png. A file with a usual extension does not give way to one without, such as a.jpg to a.jfif.
std::vector<std::filesystem::path> StemsOf(const std::vector<std::filesystem::path>& files);

}  // namespace pixmill::cli
