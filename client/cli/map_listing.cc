#include "client/cli/map_listing.h"

#include <algorithm>
#include <array>

#include "absl/algorithm/container.h"
#include "client/cli/file_kinds.h"

namespace pixmill::cli {
namespace {

namespace fs = std::filesystem;

// They begin as TIFF does, but the daemon refuses them.
constexpr std::array kCameraRawExtensions = {".3fr", ".arw", ".cr2", ".dcr", ".dng", ".erf",
                                             ".fff", ".iiq", ".kdc", ".mef", ".mos", ".nef",
                                             ".nrw", ".pef", ".sr2", ".srf", ".srw"};

bool HasUsualExtension(const fs::path& path) { return IsInputExtension(ExtensionOf(path)); }

// Null for an input. One with a usual extension is sent whatever it holds, to fail with its cause.
const char* ReasonToSkip(const fs::path& path, const fs::file_status& kind) {
  if (fs::is_directory(kind)) return "a link to a folder";
  if (fs::exists(kind) && !fs::is_regular_file(kind)) return "not a regular file";
  if (HasUsualExtension(path)) return nullptr;
  if (absl::c_linear_search(kCameraRawExtensions, ExtensionOf(path))) return "a camera's raw file";
  const auto head = ReadFile(path, kSignatureBytes);
  if (!head.ok()) return "cannot be read";
  return ExtensionOfContents(*head).empty() ? "not an image or a .npy file" : nullptr;
}

// Links to folders are not followed, so that no loop is possible.
void List(const MapFlags& flags, const fs::path& relative, Listing& listing) {
  const fs::path folder = flags.input_folder / relative;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error); !error && entry != fs::directory_iterator();
       entry.increment(error)) {
    const std::string name = entry->path().filename();
    if (name.starts_with('.')) continue;
    std::error_code ignored;
    const fs::file_status kind = entry->status(ignored);
    if (fs::is_directory(kind) && !entry->is_symlink(ignored)) {
      if (!fs::equivalent(*entry, flags.output_folder, ignored)) {
        List(flags, relative / name, listing);
      }
    } else if (const char* reason = ReasonToSkip(*entry, kind)) {
      listing.skipped[entry->path()] = reason;
    } else {
      listing.files.push_back(relative / name);
    }
  }
  if (error) listing.failures[folder] = absl::InvalidArgumentError(error.message());
}

}  // namespace

Listing ListInputs(const MapFlags& flags) {
  Listing listing;
  List(flags, "", listing);
  std::sort(listing.files.begin(), listing.files.end());
  return listing;
}

std::vector<fs::path> StemsOf(const std::vector<fs::path>& files) {
  std::map<fs::path, int> claims;
  for (const fs::path& file : files) ++claims[file];
  std::vector<fs::path> stems = files;
  for (const bool usual : {true, false}) {
    std::vector<size_t> turn;
    for (size_t i = 0; i < files.size(); ++i) {
      if (HasUsualExtension(files[i]) == usual) turn.push_back(i);
    }
    for (const size_t i : turn) ++claims[stems[i].replace_extension()];
    for (const size_t i : turn) {
      if (claims[stems[i]] > 1) stems[i] = files[i];
    }
  }
  return stems;
}

}  // namespace pixmill::cli
