// An operator's subcommand: on one file, on standard input and output, or over a folder.
#include <filesystem>

#include "absl/strings/match.h"
#include "client/cli/map.h"
#include "client/cli/operators.h"
#include "client/cli/output.h"

namespace pixmill::cli {
namespace {

// For a result that no extension or flag gives a format.
std::string ExtensionLike(const NamedFile& input, const OperatorCall& call) {
  std::error_code ignored;
  // A look into a pipe would take its bytes away.
  const bool rereadable =
      input.path == kStandardStream || std::filesystem::is_regular_file(input.path, ignored);
  const auto head = rereadable ? ReadFile(input.path, kSignatureBytes) : "";
  const std::string kind = head.ok() ? ExtensionOfContents(*head) : "";
  if (call.step.has_decode() || (kind == ".npy" && !call.step.has_encode())) return ".npy";
  if (call.depth != v1::Tensor::UINT8) return ".png";
  return kind == ".heic" ? ".jpg" : FormatOfExtension(kind) ? kind : ".png";
}

// Then an array will not do in its place. The encoder may have refused these very options.
bool AsksForPicture(v1::Encode options) {
  options.clear_quality();
  return options.ByteSizeLong() > 0;
}

absl::StatusOr<OperatorResult> ComputeInSomeFormat(const client::TensorClient& client,
                                                   OperatorCall call,
                                                   const std::vector<NamedFile>& inputs,
                                                   NamedFile output, size_t position) {
  const bool open = output.format == kOpenFormat;
  if (open) output.format = ExtensionLike(inputs[0], call);
  const bool named = call.step.has_encode() && call.values.contains("format");
  if (open && named) output.format = kOpenFormat;
  call.follows_inputs_format = open && !named;
  bool no_picture = false;
  auto result = ComputeOperator(client, call, inputs, output, position, no_picture);
  if (!open || !no_picture || AsksForPicture(call.pictures.encode)) return result;
  output.format = ".npy";
  return ComputeOperator(client, call, inputs, output, position, no_picture);
}

absl::Status RunOverFolder(const CommonFlags& common, const OperatorCall& call, MapFlags flags,
                           const std::vector<NamedFile>& inputs, const NamedFile& output) {
  if (output.path == kStandardStream) return Invalid("a folder's results go to a folder, not to -");
  flags.input_folder = inputs[0].path;
  flags.output_folder = output.path;
  for (size_t i = 1; i < inputs.size(); ++i) {
    const bool looks_named = !ParseNamedFile(inputs[i].path).name.empty();
    flags.work.inputs.push_back((looks_named ? "./" : "") + inputs[i].path);
  }
  return MapFolder(common, flags, [&](const client::TensorClient& client) {
    const bool open = output.format == kOpenFormat;
    MapJob job{
        .flags = call.values,
        .results = {{.extensions = open ? WrittenExtensions() : std::vector{output.format}}}};
    *job.request.add_steps() = call.step;
    job.compute = [&, client](const std::vector<NamedFile>& files, const std::string& start,
                              size_t position) -> absl::StatusOr<std::vector<MadeFile>> {
      auto result = ComputeInSomeFormat(client, call, files, {"", start, output.format}, position);
      if (!result.ok()) return result.status();
      const std::string extension =
          output.format == kOpenFormat ? ExtensionOfContents(result->bytes) : output.format;
      return std::vector<MadeFile>{{start + extension, std::move(result->bytes)}};
    };
    return job;
  });
}

}  // namespace

absl::Status RunOperator(const CommonFlags& common, const OperatorCommand& command,
                         const FlagValues& values, const std::vector<std::string>& files,
                         const MapFlags& folder_flags) {
  const int count = static_cast<int>(files.size()) - 1;
  if (absl::StrContains(command.files, "...") ? count < command.inputs : count != command.inputs) {
    return Invalid("usage: pixmill ", command.name, " ", command.files, " [FLAGS]");
  }
  std::vector<NamedFile> inputs;
  for (int i = 0; i < count; ++i) inputs.push_back({"", files[i]});
  if (values.contains(command.input_flag)) inputs.push_back({"", values.at(command.input_flag)});
  const auto call = OperatorCallOf(command, values);
  if (!call.ok()) return call.status();
  // Encode's flag of this name is a field.
  const std::string format = call->step.has_encode() ? "" : folder_flags.format;

  std::error_code ignored;
  if (files[0] != kStandardStream && std::filesystem::is_directory(files[0], ignored)) {
    return RunOverFolder(common, *call, folder_flags, inputs,
                         {"", files.back(), format.empty() ? kOpenFormat : "." + format});
  }
  if (folder_flags.skip_existing) return Invalid("--skip-existing is for a folder");
  std::vector<NamedFile> outputs = {{"", files.back()}};
  if (absl::Status status = SetFormats(format, common.json, outputs); !status.ok()) return status;
  const auto client = Connect(common);
  if (!client.ok()) return client.status();
  const auto result = ComputeInSomeFormat(*client, *call, inputs, outputs[0], 0);
  if (!result.ok()) return result.status();
  const absl::Status status = WriteFile(files.back(), result->bytes);
  return status.ok() && common.json ? PrintJson(result->response) : status;
}

}  // namespace pixmill::cli
