// `pixmill map`: a folder of files through a pipeline or steps.
#include <filesystem>

#include "client/cli/map.h"
#include "client/cli/output.h"
#include "client/cli/pictures.h"

namespace pixmill::cli {
namespace {

struct StepsJob {
  absl::Status AskForResults(const std::string& start, v1::RunRequest& request,
                             ImagePaths& images) const {
    if (!request.pipeline().empty() || !request.outputs().empty()) {
      for (const Result& result : results) {
        if (work.request.outputs().empty()) request.add_outputs()->set_name(result.step);
      }
      return absl::OkStatus();
    }
    std::vector<NamedFile> files;
    for (const Result& result : results) {
      files.push_back({result.step, start + result.suffix + result.extensions[0]});
    }
    return AddOutputs(files, request, images);
  }

  absl::StatusOr<std::vector<MadeFile>> operator()(const std::vector<NamedFile>& inputs,
                                                   const std::string& start,
                                                   size_t position) const {
    v1::RunRequest request = work.request;
    request.mutable_draws()->clear_positions();
    request.mutable_draws()->add_positions(position);
    auto images = work.AddFiles(inputs, request);
    if (!images.ok()) return images.status();
    if (absl::Status status = AskForResults(start, request, *images); !status.ok()) return status;
    SetPictureOptions(options, *images, request);
    const auto response = client.Run(request);
    if (!response.ok()) return Explain(response.status(), request, *images);
    if (response->outputs_size() != std::ssize(results)) {
      return absl::DataLossError("the response does not have the outputs asked for");
    }
    std::vector<MadeFile> made;
    for (int i = 0; i < response->outputs_size(); ++i) {
      const v1::Tensor& output = response->outputs(i);
      const std::vector<std::string>& extensions = results[i].extensions;
      const std::string path = absl::StrCat(
          start, results[i].suffix, extensions.size() == 1 ? extensions[0] : ExtensionFor(output));
      auto bytes = BytesOfFile(client, {"", path}, output, options.encode);
      if (!bytes.ok()) return bytes.status();
      made.push_back({path, *std::move(bytes)});
    }
    return made;
  }

  client::TensorClient client;
  Work work;
  PictureOptions options;
  std::vector<Result> results;
};

}  // namespace

absl::Status Map(const CommonFlags& common, const MapFlags& flags) {
  return MapFolder(
      common, flags, [&](const client::TensorClient& client) -> absl::StatusOr<MapJob> {
        const auto work = LoadWork(flags.work, client);
        if (!work.ok()) return work.status();
        const auto options = PictureOptionsOf(flags.pictures, work->request.pipeline());
        if (!options.ok()) return options.status();
        const auto results = ResultsOf(flags, *work);
        if (!results.ok()) return results.status();
        const StepsJob job{client, *work, *options, *results};

        // Finds, once, a fault in the outputs that every file would meet.
        v1::RunRequest request = work->request;
        ImagePaths images;
        const absl::Status status =
            job.AskForResults(std::filesystem::path(flags.output_folder) / "*", request, images);
        if (!status.ok()) return status;
        return MapJob{work->request, flags.pictures, *results, job};
      });
}

}  // namespace pixmill::cli
