// `pixmill run` and `pixmill info`.
#include "client/cli/commands.h"

#include <map>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "client/cli/output.h"
#include "client/cli/pictures.h"

namespace pixmill::cli {
namespace {

// Files without a name take the pipeline's outputs in order, or all take its only one.
absl::Status AddPipelineOutputs(const std::vector<NamedFile>& files,
                                const v1::PipelineInfo& pipeline, v1::RunRequest& request) {
  if (!request.outputs().empty()) {
    return absl::InvalidArgumentError("--steps: name the outputs with --output instead");
  }
  int next = 0;
  for (const NamedFile& file : files) {
    if (pipeline.outputs_size() == 1) next = 0;
    if (file.name.empty() && next == pipeline.outputs_size()) {
      return absl::InvalidArgumentError(
          absl::StrCat(file.path, ": pipeline ", pipeline.name(), " has only ", next, " outputs"));
    }
    request.add_outputs()->set_name(file.name.empty() ? pipeline.outputs(next++).name()
                                                      : file.name);
  }
  return absl::OkStatus();
}

std::string KindOf(const v1::TensorInfo& tensor) {
  if (tensor.image_file()) return "image file";
  const auto axis = [](std::string* text, int64_t size) {
    absl::StrAppend(text, size < 0 ? "?" : absl::StrCat(size));
  };
  return absl::StrCat(v1::Tensor::DataType_Name(tensor.dtype()), " [",
                      absl::StrJoin(tensor.shape(), ",", axis), "]");
}

std::string PipelinesText(const v1::DescribeResponse& info) {
  std::string text;
  for (int i = 0; i < info.pipelines_size(); ++i) {
    const auto& pipeline = i < info.pipeline_info_size() ? info.pipeline_info(i)
                                                         : v1::PipelineInfo::default_instance();
    absl::StrAppend(&text, "  ", info.pipelines(i), pipeline.description().empty() ? "" : ": ",
                    pipeline.description(), "\n");
    for (const v1::TensorInfo& input : pipeline.inputs()) {
      absl::StrAppendFormat(&text, "    in   %-12s %s\n", input.name(), KindOf(input));
    }
    for (const v1::TensorInfo& output : pipeline.outputs()) {
      absl::StrAppendFormat(&text, "    out  %-12s %s\n", output.name(), KindOf(output));
    }
  }
  return text;
}

}  // namespace

absl::Status Run(const CommonFlags& common, const RunFlags& flags) {
  const auto client = Connect(common);
  if (!client.ok()) return client.status();
  const auto work = LoadWork(flags.work, *client);
  if (!work.ok()) return work.status();
  const auto options = PictureOptionsOf(flags.pictures, work->request.pipeline());
  if (!options.ok()) return options.status();
  std::vector<NamedFile> outputs = ParseNamedFiles(flags.outputs);
  absl::Status status = SetFormats(flags.format, common.json, outputs);
  if (!status.ok()) return status;
  v1::RunRequest request = work->request;
  auto images = work->AddFiles(ParseNamedFiles(flags.work.inputs), request);
  if (!images.ok()) return images.status();
  status = request.pipeline().empty() ? AddOutputs(outputs, request, *images)
                                      : AddPipelineOutputs(outputs, work->pipeline, request);
  if (!status.ok()) return status;
  SetPictureOptions(*options, *images, request);

  auto response = client->Run(request);
  if (!response.ok()) return Explain(response.status(), request, *images);
  Renumber(request, *images, *response);
  if (response->outputs_size() != request.outputs_size()) {
    return absl::DataLossError("the response does not have the outputs asked for");
  }
  for (int i = 0; i < response->outputs_size(); ++i) {
    v1::Tensor& tensor = *response->mutable_outputs(i);
    const auto bytes = BytesOfFile(*client, outputs[i], tensor, options->encode);
    status = bytes.ok() ? WriteFile(outputs[i].path, *bytes) : bytes.status();
    if (!status.ok()) return status;
    tensor.clear_data();
  }
  return common.json ? PrintJson(*response) : absl::OkStatus();
}

absl::Status Info(const CommonFlags& common) {
  const auto client = Connect(common);
  if (!client.ok()) return client.status();
  const auto info = client->Describe();
  if (!info.ok()) return info.status();
  if (common.json) return PrintJson(*info);
  std::string text =
      absl::StrFormat("pixmilld %s at %s\n\nDevices\n", info->version(), common.address);
  for (const v1::Device& device : info->devices()) {
    absl::StrAppendFormat(&text, "  %s (%s): %s, %.1f GiB, %d queues%s\n", device.name(),
                          device.platform(), device.gpu() ? "GPU" : "not a GPU",
                          device.memory_bytes() / 0x1p30, device.queues(),
                          device.healthy() ? "" : ", NOT HEALTHY");
  }
  text += "\nLimits\n";
  const std::map<std::string, int64_t> limits(info->limits().begin(), info->limits().end());
  for (const auto& [name, value] : limits) {
    absl::StrAppendFormat(&text, "  %-20s %d\n", name, value);
  }
  if (!info->pipelines().empty()) text += "\nPipelines\n" + PipelinesText(*info);
  const std::map<std::string, std::string> broken(info->broken_pipelines().begin(),
                                                  info->broken_pipelines().end());
  if (!broken.empty()) text += "\nBroken pipelines\n";
  for (const auto& [name, fault] : broken) absl::StrAppend(&text, "  ", fault, "\n");
  absl::PrintF("%s", Printable(text));
  return absl::OkStatus();
}

}  // namespace pixmill::cli
