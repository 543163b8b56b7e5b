#include "server/pipeline/source.h"

#include <spdlog/spdlog.h>

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "common/npy.h"
#include "server/base/files.h"
#include "server/plan/wire_tensor.h"

namespace pixmill {
namespace {

namespace fs = std::filesystem;

constexpr char kExtension[] = ".json";
constexpr int64_t kLargestNpyHeader = 1 << 20;

StatusOr<std::string> ReadUpTo(const fs::path& path, int64_t most_bytes) {
  std::error_code error;
  const fs::file_status status = fs::status(path, error);
  if (error) return BadRequest(error.message());
  // Opening a pipe would wait for ever.
  if (!fs::is_regular_file(status)) return BadRequest("it is not a regular file");
  if (const uintmax_t size = fs::file_size(path, error);
      !error && std::cmp_greater(size, most_bytes)) {
    return OverLimit("the file is over ", most_bytes, " bytes");
  }
  std::optional<std::string> contents = ReadFile(path);
  if (!contents) return BadRequest("cannot be opened for reading");
  return *std::move(contents);
}

// Links are followed, as a Kubernetes ConfigMap needs, but only within the folder.
StatusOr<fs::path> ResolveWithin(const fs::path& folder, const std::string& name) {
  std::error_code error;
  const fs::path root = fs::canonical(folder, error);
  fs::path path = error ? root : fs::canonical(root / name, error);
  if (error) return BadRequest(error.message());
  if (std::mismatch(root.begin(), root.end(), path.begin(), path.end()).first != root.end()) {
    return BadRequest("it is a link that leaves the pipeline's folder");
  }
  return path;
}

Status ReadConstant(const fs::path& folder, const file::Constant& constant, const Limits& limits,
                    PipelineSource& source) {
  ASSIGN_OR_RETURN(const fs::path path, ResolveWithin(folder, constant.file()));
  ASSIGN_OR_RETURN(const std::string bytes,
                   ReadUpTo(path, limits.max_tensor_bytes + kLargestNpyHeader));
  source.hashes.push_back(std::hash<std::string>()(bytes));
  ASSIGN_OR_RETURN(v1::Tensor array, ParseNpy(bytes));
  if (constant.has_quantization()) *array.mutable_quantization() = constant.quantization();
  const auto data = std::make_shared<std::string>(std::move(*array.mutable_data()));
  const HostBytes host({data, reinterpret_cast<uint8_t*>(data->data())}, std::ssize(*data));
  ASSIGN_OR_RETURN(source.constants.emplace_back(), ParseTensor(array, host, limits));
  return OkStatus();
}

}  // namespace

StatusOr<std::map<std::string, std::string>> ListPipelines(const fs::path& folder) {
  std::vector<fs::path> files;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error); !error && entry != fs::end(entry);
       entry.increment(error)) {
    files.push_back(entry->path().filename());
  }
  if (error) {
    return absl::FailedPreconditionError(
        StrCat("--pipelines: cannot list ", Quote(folder.string()), ": ", error.message()));
  }
  std::ranges::sort(files, std::greater());  // NAME.json before NAME.JSON.
  std::map<std::string, std::string> by_name;
  for (const fs::path& file : files) {
    const std::string lower = absl::AsciiStrToLower(file.string());
    if (lower.starts_with('.') || !absl::StrContains(lower, kExtension)) continue;
    if (!lower.ends_with(kExtension)) {
      spdlog::warn("{} is not loaded: a pipeline's file ends in .json", Quote(file.string()));
    } else if (const auto [first, added] = by_name.emplace(file.stem(), file); !added) {
      spdlog::warn("{} is not loaded: {} has the same name", Quote(file.string()),
                   Quote(first->second));
    }
  }
  return by_name;
}

bool IsPipelineName(const std::string& name) {
  return std::ranges::all_of(name, [](char letter) {
    return absl::ascii_isalnum(letter) || letter == '-' || letter == '_' || letter == '.';
  });
}

StatusOr<PipelineSource> ReadPipeline(const fs::path& folder, const std::string& file_name,
                                      const Limits& limits) {
  const std::string name = fs::path(file_name).stem();
  if (!IsPipelineName(name)) {
    return BadRequest(Quote(file_name), ": a pipeline's name has only letters, digits and -_.");
  }
  const StatusOr<std::string> text = ReadUpTo(folder / file_name, kLargestPipelineFile);
  if (!text.ok()) return Within(file_name, text.status());
  PipelineSource source{.name = name, .hashes = {std::hash<std::string>()(*text)}};
  ASSIGN_OR_RETURN(source.definition, ParsePipeline(file_name, *text));
  const auto& [file, places] = source.definition;
  for (int i = 0; i < file.constants_size(); ++i) {
    const Status status = ReadConstant(folder, file.constants(i), limits, source);
    RETURN_IF_ERROR(places.Check(StrCat("constants[", i, "].file"),
                                 Within(Quote(file.constants(i).file()), status)));
  }
  return source;
}

}  // namespace pixmill
