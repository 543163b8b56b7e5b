#include "client/cli/commands.h"

#include <malloc.h>

#include <algorithm>
#include <chrono>
#include <map>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "client/cli/files.h"
#include "client/cli/load.h"
#include "client/cli/request.h"
#include "google/protobuf/util/json_util.h"
#include "npy/npy.h"
#include "pixmill/client/tensor_client.h"

namespace pixmill::cli {
namespace {

std::chrono::milliseconds FromSeconds(double seconds) {
  return std::chrono::ceil<std::chrono::milliseconds>(std::chrono::duration<double>(seconds));
}

client::TensorClient Connect(const CommonFlags& common) {
  return client::TensorClient(common.address, {.timeout = FromSeconds(common.timeout_seconds)});
}

std::vector<NamedFile> ParseNamedFiles(const std::vector<std::string>& arguments) {
  std::vector<NamedFile> files(arguments.size());
  std::transform(arguments.begin(), arguments.end(), files.begin(), ParseNamedFile);
  return files;
}

absl::Status PrintJson(const google::protobuf::Message& message) {
  google::protobuf::util::JsonPrintOptions options;
  options.add_whitespace = true;
  options.always_print_primitive_fields = true;
  options.preserve_proto_field_names = true;
  std::string json;
  const auto status = google::protobuf::util::MessageToJsonString(message, &json, options);
  if (!status.ok()) return absl::InternalError(std::string(status.message()));
  absl::PrintF("%s", json);
  return absl::OkStatus();
}

absl::Status WriteOutput(const std::string& path, const v1::Tensor& tensor) {
  if (ExtensionOf(path) != ".npy") return WriteFile(path, tensor.data());
  const auto file = FormatNpy(tensor);
  return file.ok() ? WriteFile(path, *file) : file.status();
}

void PrintReport(const LoadResult& result, bool json) {
  const auto succeeded = static_cast<int64_t>(result.latencies_ms.size());
  const int64_t requests = succeeded + result.errors;
  const double rate = succeeded / result.seconds;
  const double batch = static_cast<double>(result.batch_size_sum) / std::max<int64_t>(succeeded, 1);
  const double p50 = result.PercentileMs(50);
  const double p99 = result.PercentileMs(99);
  if (json) {
    absl::PrintF(R"({"requests": %d, "errors": %d, "seconds": %.6f, "rate": %.3f, )"
                 R"("p50_ms": %.4f, "p99_ms": %.4f, "mean_batch_size": %.3f})"
                 "\n",
                 requests, result.errors, result.seconds, rate, p50, p99, batch);
  } else {
    absl::PrintF(
        "requests         %d in %.2f s\nerrors           %d\nrate             %.1f/s\n"
        "p50              %.3f ms\np99              %.3f ms\nmean batch size  %.2f\n",
        requests, result.seconds, result.errors, rate, p50, p99, batch);
  }
}

}  // namespace

absl::Status Run(const CommonFlags& common, const RunFlags& flags) {
  auto request = LoadSteps(flags.steps);
  if (!request.ok()) return request.status();
  const auto added_steps = AddInputs(ParseNamedFiles(flags.inputs), *request);
  if (!added_steps.ok()) return added_steps.status();
  const std::vector<NamedFile> outputs = ParseNamedFiles(flags.outputs);
  if (absl::Status status = AddOutputs(outputs, *request); !status.ok()) return status;

  auto response = Connect(common).Run(*request);
  if (!response.ok()) return ExplainAddedSteps(response.status(), *added_steps);
  if (response->outputs_size() != request->outputs_size()) {
    return absl::DataLossError("the response does not have the outputs asked for");
  }
  for (int i = 0; i < response->outputs_size(); ++i) {
    v1::Tensor& tensor = *response->mutable_outputs(i);
    if (absl::Status status = WriteOutput(outputs[i].path, tensor); !status.ok()) return status;
    tensor.clear_data();
  }
  return common.json ? PrintJson(*response) : absl::OkStatus();
}

absl::Status Info(const CommonFlags& common) {
  const auto info = Connect(common).Describe();
  if (!info.ok()) return info.status();
  if (common.json) return PrintJson(*info);
  absl::PrintF("pixmilld %s at %s\n\nDevices\n", info->version(), common.address);
  for (const v1::Device& device : info->devices()) {
    absl::PrintF("  %s (%s): %s, %.1f GiB, %d queues%s\n", device.name(), device.platform(),
                 device.gpu() ? "GPU" : "not a GPU", device.memory_bytes() / 0x1p30,
                 device.queues(), device.healthy() ? "" : ", NOT HEALTHY");
  }
  absl::PrintF("\nLimits\n");
  const std::map<std::string, int64_t> limits(info->limits().begin(), info->limits().end());
  for (const auto& [name, value] : limits) absl::PrintF("  %-20s %d\n", name, value);
  if (!info->pipelines().empty()) absl::PrintF("\nPipelines\n");
  for (const std::string& name : info->pipelines()) absl::PrintF("  %s\n", name);
  return absl::OkStatus();
}

absl::Status Bench(const CommonFlags& common, const BenchFlags& flags) {
  if (flags.connections > flags.concurrency) {
    return absl::InvalidArgumentError("--connections is over --concurrency, so some would be idle");
  }
  // Otherwise glibc returns each large response's pages to the kernel, and faults them in again.
  mallopt(M_MMAP_THRESHOLD, 32 << 20);
  mallopt(M_TRIM_THRESHOLD, 1 << 30);
  mallopt(M_TOP_PAD, 64 << 20);

  const auto steps = LoadSteps(flags.steps);
  if (!steps.ok()) return steps.status();
  LoadGenerator load({.address = common.address,
                      .concurrency = flags.concurrency,
                      .connections = flags.connections,
                      .timeout = FromSeconds(common.timeout_seconds)});
  const client::TensorClient client = Connect(common);
  for (const NamedFile& file : ParseNamedFiles(flags.files)) {
    v1::RunRequest request = *steps;
    const auto added_steps = AddInputs({file}, request);
    if (!added_steps.ok()) return added_steps.status();
    // One call first has the kernels compiled, and finds a request that can never succeed.
    const absl::Status trial = ExplainAddedSteps(client.Run(request).status(), *added_steps);
    if (absl::IsInvalidArgument(trial)) {
      return absl::InvalidArgumentError(absl::StrCat(file.path, ": ", trial.message()));
    }
    if (!trial.ok()) return trial;
    if (absl::Status status = load.Add(request); !status.ok()) return status;
  }

  load.Run({.time = FromSeconds(flags.warmup_seconds)});
  const LoadResult result = flags.requests > 0 ? load.Run({.requests = flags.requests})
                                               : load.Run({.time = FromSeconds(flags.seconds)});
  PrintReport(result, common.json);
  if (result.errors == 0) return absl::OkStatus();
  return absl::UnknownError(
      absl::StrCat(result.errors, " requests failed; one said: ", result.first_error.message()));
}

}  // namespace pixmill::cli
