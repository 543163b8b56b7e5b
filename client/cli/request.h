// Turns the steps and files of a command line into a request. The command has no image codec, so
// it adds the Decode and Encode steps that its files need.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "client/cli/files.h"
#include "pixmill/client/tensor_client.h"

namespace pixmill::cli {

template <typename... Parts>
absl::Status Invalid(const Parts&... parts) {
  return absl::InvalidArgumentError(absl::StrCat(parts...));
}

// Reads FILE or NAME=FILE. A name has no slash, so ./a=b.png is a file.
NamedFile ParseNamedFile(const std::string& argument);

std::vector<NamedFile> ParseNamedFiles(const std::vector<std::string>& arguments);

// The paths of a request's image files, each by the name of the step that was added for it, or else
// of its input.
using ImagePaths = std::map<std::string, std::string>;

struct WorkFlags {
  std::string steps;  // JSON, or the path of a file that holds it.
  std::string pipeline;
  std::string priority;
  std::string seed;
  std::vector<std::string> inputs;
};

// A request without its files.
struct Work {
  // AddInputs(), where files without a name take a pipeline's remaining inputs in order.
  absl::StatusOr<ImagePaths> AddFiles(std::vector<NamedFile> files, v1::RunRequest& to) const;

  v1::RunRequest request;
  v1::PipelineInfo pipeline;  // If the request names one.
};

// Calls the daemon only to learn of a pipeline.
absl::StatusOr<Work> LoadWork(const WorkFlags& flags, const client::TensorClient& client);

// Inputs without a name are called in0, in1, ... by their position. A first step that names no
// inputs gets all of them, in order. The Decode steps go in front.
absl::StatusOr<ImagePaths> AddInputs(const std::vector<NamedFile>& files, v1::RunRequest& request);

// Whether a step takes that tensor as an overlay.
bool IsReadWithAlpha(const v1::RunRequest& request, const std::string& input);

// Asks for one output per file, in order. One without a name is the last step's.
// Not for a pipeline, to which no step can be added.
absl::Status AddOutputs(const std::vector<NamedFile>& files, v1::RunRequest& request,
                        ImagePaths& images);

// The daemon counts the added steps too. This names the file in place of such a step, and gives the
// others the user's numbers, or none unless `numbered`.
absl::Status Explain(const absl::Status& status, const v1::RunRequest& request,
                     const ImagePaths& images, bool numbered = true);

// Gives the placements the user's step numbers.
void Renumber(const v1::RunRequest& request, const ImagePaths& images, v1::RunResponse& response);

}  // namespace pixmill::cli
