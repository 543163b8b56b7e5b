#include "client/cli/map_results.h"

#include <sys/stat.h>

#include <algorithm>
#include <map>
#include <optional>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "client/cli/file_kinds.h"

namespace pixmill::cli {
namespace {

namespace fs = std::filesystem;

std::vector<std::string> OutputNames(const MapFlags& flags, const Work& work) {
  std::vector<std::string> names = flags.outputs;
  for (const v1::Output& output : work.request.outputs()) names.push_back(output.name());
  if (!names.empty()) return names;
  for (const v1::TensorInfo& output : work.pipeline.outputs()) names.push_back(output.name());
  if (names.empty()) names.emplace_back();
  return names;
}

absl::StatusOr<std::vector<std::string>> ExtensionsOf(const std::string& name, const Work& work,
                                                      const std::string& format) {
  using Extensions = std::vector<std::string>;
  for (const v1::TensorInfo& output : work.pipeline.outputs()) {
    if (output.name() != name || output.image_file()) continue;
    if (format.empty() || format == "npy") return Extensions{".npy"};
    if (output.dtype() == v1::Tensor::UINT8 || output.dtype() == v1::Tensor::UINT16) break;
    return absl::InvalidArgumentError(
        absl::StrCat("--format ", format, ": the output \"", name, "\" of pipeline ",
                     work.pipeline.name(), " is ", v1::Tensor::DataType_Name(output.dtype()),
                     "; pick a step that gives pixels with --output STEP"));
  }
  if (!format.empty()) return Extensions{"." + format};
  const auto& steps = work.request.steps();
  const auto step = std::find_if(steps.rbegin(), steps.rend(), [&](const v1::Step& each) {
    return name.empty() || each.name() == name;
  });
  if (step != steps.rend() && !step->has_encode()) return Extensions{".npy"};
  return WrittenExtensions();
}

// The same for every path that leads to a file, through links or otherwise.
using FileId = std::pair<dev_t, ino_t>;

std::optional<FileId> IdOf(const fs::path& path) {
  struct stat file {};
  if (stat(path.c_str(), &file) != 0) return std::nullopt;
  return FileId(file.st_dev, file.st_ino);
}

}  // namespace

absl::StatusOr<std::vector<Result>> ResultsOf(const MapFlags& flags, const Work& work) {
  if (!flags.outputs.empty() && !work.request.outputs().empty()) {
    return absl::InvalidArgumentError("name the outputs in --steps or with --output, not both");
  }
  const std::vector<std::string> names = OutputNames(flags, work);
  const auto& steps = work.request.steps();
  std::vector<Result> results;
  for (const std::string& name : names) {
    auto extensions = ExtensionsOf(name, work, flags.format);
    if (!extensions.ok()) return extensions.status();
    const std::string& label = name.empty() && !steps.empty() ? steps.rbegin()->name() : name;
    results.push_back({name, names.size() > 1 ? "." + absl::StrReplaceAll(label, {{"/", "_"}}) : "",
                       *std::move(extensions)});
  }
  return results;
}

absl::Status CheckInputsAreSpared(const MapFlags& flags, const std::vector<fs::path>& files,
                                  const std::vector<fs::path>& stems,
                                  const std::vector<Result>& results) {
  std::map<FileId, std::string> inputs;
  const auto add = [&inputs](const fs::path& path) {
    if (const auto id = IdOf(path)) inputs.emplace(*id, path);
  };
  for (const fs::path& file : files) add(flags.input_folder / file);
  for (const NamedFile& file : ParseNamedFiles(flags.work.inputs)) add(file.path);
  // A path such as new/../photos leads nowhere until its folders are made.
  std::error_code error;
  fs::path folder = fs::weakly_canonical(flags.output_folder, error);
  if (error) folder = flags.output_folder;
  for (size_t i = 0; i < files.size(); ++i) {
    for (const Result& result : results) {
      for (const std::string& extension : result.extensions) {
        const auto id = IdOf((folder / stems[i]).string() + result.suffix + extension);
        if (!id || !inputs.contains(*id)) continue;
        return absl::InvalidArgumentError(
            absl::StrCat("the result of ", (flags.input_folder / files[i]).string(),
                         result.extensions.size() > 1 ? " could" : " would", " replace the input ",
                         inputs.at(*id), "; give another folder"));
      }
    }
  }
  return absl::OkStatus();
}

}  // namespace pixmill::cli
