#include "client/cli/request.h"

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "client/cli/file_kinds.h"
#include "client/cli/operator_flags.h"
#include "common/npy.h"
#include "pixmill/client/error.h"
#include "pixmill/client/json.h"
#include "pixmill/client/tensor.h"

namespace pixmill::cli {
namespace {

const v1::Step* FindStep(const v1::RunRequest& request, const std::string& name) {
  for (const v1::Step& step : request.steps()) {
    if (step.name() == name) return &step;
  }
  return nullptr;
}

bool IsTaken(const v1::RunRequest& request, const std::string& name) {
  return request.inputs().contains(name) || FindStep(request, name) != nullptr;
}

std::string UnusedName(const v1::RunRequest& request, std::string name) {
  while (IsTaken(request, name)) name += '_';
  return name;
}

bool IsDecoded(const v1::RunRequest& request, const std::string& input) {
  return std::any_of(request.steps().begin(), request.steps().end(), [&](const v1::Step& step) {
    return step.has_decode() && step.inputs_size() > 0 && step.inputs(0) == input;
  });
}

// NumPy makes FLOAT64 unless told otherwise, and the daemon cannot convert from it.
void NarrowToFloat32(v1::Tensor& tensor) {
  if (tensor.dtype() != v1::Tensor::FLOAT64) return;
  const size_t count = tensor.data().size() / sizeof(double);
  std::string bytes(count * sizeof(float), '\0');
  for (size_t i = 0; i < count; ++i) {
    double wide = 0;
    std::memcpy(&wide, &tensor.data()[i * sizeof(double)], sizeof(double));
    const auto narrow = static_cast<float>(wide);
    std::memcpy(&bytes[i * sizeof(float)], &narrow, sizeof(float));
  }
  tensor.set_dtype(v1::Tensor::FLOAT32);
  tensor.set_data(std::move(bytes));
}

// Whether it is only ever a map, weights or a bias, none of which may be FLOAT64.
bool IsParameter(const v1::RunRequest& request, const std::string& input) {
  bool read = false;
  for (const v1::Step& step : request.steps()) {
    for (int i = 0; i < step.inputs_size(); ++i) {
      if (step.inputs(i) != input) continue;
      if (i == 0 || !(step.has_remap() || step.has_conv2d())) return false;
      read = true;
    }
  }
  return read;
}

// The new first step takes over the input's name, so the user's steps read pixels by it.
void DecodeFirst(const std::string& input, v1::RunRequest& request) {
  const std::string file = UnusedName(request, input + ".file");
  auto& inputs = *request.mutable_inputs();
  v1::Tensor bytes = std::move(inputs[input]);
  inputs.erase(input);
  inputs[file] = std::move(bytes);

  auto& steps = *request.mutable_steps();
  v1::Step& step = *steps.Add();
  step.set_name(input);
  step.add_inputs(file);
  v1::Decode& decode = *step.mutable_decode();
  if (IsReadWithAlpha(request, input)) decode.set_color(v1::ConvertColor::RGBA);
  std::rotate(steps.pointer_begin(), steps.pointer_end() - 1, steps.pointer_end());
}

// The name of the step whose output goes into the file: `source`, or an Encode added after it.
absl::StatusOr<std::string> StepForFile(const std::string& source, const NamedFile& file,
                                        v1::RunRequest& request) {
  const std::string& path = file.path;
  const v1::Step* step = FindStep(request, source);
  if (step == nullptr) return Invalid(path, ": no step is named \"", source, "\"");
  const std::string extension = file.Extension();
  const auto format = FormatOfExtension(extension);
  if (extension == ".npy" || extension == kOpenFormat) return source;
  if (step->has_encode()) {
    const v1::Encode::Format asked = step->encode().format();
    const auto written = asked == v1::Encode::FORMAT_UNSPECIFIED ? v1::Encode::PNG : asked;
    if (format ? *format != written : IsInputExtension(extension)) {
      return Invalid(path, ": its encode step writes ", v1::Encode::Format_Name(written));
    }
    return source;
  }
  if (!format) return Invalid(path, ": ", kOutputsMustEndIn);
  const std::string name = UnusedName(request, source + extension);
  v1::Step& encode = *request.add_steps();
  encode.set_name(name);
  encode.add_inputs(source);
  encode.mutable_encode()->set_format(*format);
  return name;
}

absl::StatusOr<v1::RunRequest> LoadSteps(const std::string& argument) {
  // A file's text that the shell put in may begin with its byte-order mark.
  const absl::string_view text = absl::StripPrefix(argument, "\xEF\xBB\xBF");
  const bool is_json = absl::StripLeadingAsciiWhitespace(text).find_first_of("[{") == 0;
  const auto json = is_json ? argument : ReadFile(argument);
  if (!json.ok()) return json.status();
  auto request = client::ParseRequest(*json);
  if (request.ok()) return request;
  const std::string source = is_json ? "--steps" : argument;
  if (!client::IsPipelineFile(*json)) return Invalid(source, ": ", request.status().message());
  const std::string name = is_json ? "NAME" : std::filesystem::path(argument).stem().string();
  return Invalid(source, ": this is a pipeline file, which the daemon loads; start pixmilld with ",
                 "--pipelines and its folder, then give --pipeline ", name, " in place of --steps");
}

int UsersNumber(int step, const v1::RunRequest& request, const ImagePaths& images) {
  int number = step;
  for (int i = 0; i < std::min(step, request.steps_size()); ++i) {
    if (images.contains(request.steps(i).name())) --number;
  }
  return number;
}

absl::Status NoSuchPipeline(const std::string& name, const v1::DescribeResponse& daemon) {
  const auto& broken = daemon.broken_pipelines();
  if (broken.contains(name)) {
    return absl::NotFoundError(
        absl::StrCat("the daemon could not load the pipeline \"", name, "\": ", broken.at(name)));
  }
  std::string hint = "it has " + absl::StrJoin(daemon.pipelines(), ", ");
  if (daemon.pipelines().empty()) {
    hint = broken.empty() ? "start it with --pipelines DIR"
                          : "its pipeline files are broken, and `pixmill info` says why";
  }
  return absl::NotFoundError(absl::StrCat("the daemon has no pipeline \"", name, "\"; ", hint));
}

}  // namespace

NamedFile ParseNamedFile(const std::string& argument) {
  const size_t at = argument.find_first_of("=/");
  if (at == std::string::npos || at == 0 || argument[at] != '=') return {"", argument};
  return {argument.substr(0, at), argument.substr(at + 1)};
}

std::vector<NamedFile> ParseNamedFiles(const std::vector<std::string>& arguments) {
  std::vector<NamedFile> files(arguments.size());
  std::transform(arguments.begin(), arguments.end(), files.begin(), ParseNamedFile);
  return files;
}

absl::StatusOr<Work> LoadWork(const WorkFlags& flags, const client::TensorClient& client) {
  if (flags.steps.empty() && flags.pipeline.empty()) return Invalid("give --steps or --pipeline");
  auto request = flags.steps.empty() ? v1::RunRequest() : LoadSteps(flags.steps);
  if (!request.ok()) return request.status();
  if (!flags.pipeline.empty()) request->set_pipeline(flags.pipeline);
  v1::RunRequest::Priority priority{};
  if (v1::RunRequest::Priority_Parse(absl::AsciiStrToUpper(flags.priority), &priority)) {
    request->set_priority(priority);
  }
  if (!flags.seed.empty()) {
    const auto seed = ParseSeed(flags.seed);
    if (!seed.ok()) return seed.status();
    request->mutable_draws()->set_seed(*seed);
  }
  if (request->pipeline().empty()) return Work{*std::move(request)};

  const auto daemon = client.Describe();
  if (!daemon.ok()) return daemon.status();
  for (const v1::PipelineInfo& pipeline : daemon->pipeline_info()) {
    if (pipeline.name() == request->pipeline()) return Work{*std::move(request), pipeline};
  }
  return NoSuchPipeline(request->pipeline(), *daemon);
}

absl::StatusOr<ImagePaths> Work::AddFiles(std::vector<NamedFile> files, v1::RunRequest& to) const {
  const auto named = [&files](const std::string& name) {
    return std::find_if(files.begin(), files.end(),
                        [&](const NamedFile& file) { return file.name == name; });
  };
  for (const v1::TensorInfo& input : pipeline.inputs()) {
    if (named(input.name()) != files.end() || to.inputs().contains(input.name())) continue;
    if (named("") == files.end()) {
      return Invalid("pipeline ", pipeline.name(), " needs --input ", input.name(), "=FILE");
    }
    named("")->name = input.name();
  }
  auto images = AddInputs(files, to);
  if (!images.ok()) return images;
  for (const v1::TensorInfo& input : pipeline.inputs()) {
    if (input.dtype() == v1::Tensor::FLOAT32 && named(input.name()) != files.end()) {
      NarrowToFloat32(to.mutable_inputs()->at(input.name()));
    }
  }
  return images;
}

absl::StatusOr<ImagePaths> AddInputs(const std::vector<NamedFile>& files, v1::RunRequest& request) {
  const bool feeds_first_step = request.steps_size() > 0 && request.steps(0).inputs().empty();
  if (feeds_first_step && !request.inputs().empty() && !files.empty()) {
    return Invalid("the first step must name its inputs, since they come from JSON and from files");
  }
  std::vector<std::string> images;
  ImagePaths paths;
  for (size_t i = 0; i < files.size(); ++i) {
    const std::string& path = files[i].path;
    const std::string name = files[i].name.empty() ? absl::StrCat("in", i) : files[i].name;
    if (IsTaken(request, name)) return Invalid(path, ": the name \"", name, "\" is used twice");
    auto bytes = ReadFile(path);
    if (!bytes.ok()) return bytes.status();
    const bool is_array = HasNpyMagic(*bytes) || ExtensionOf(path) == ".npy";
    auto tensor = is_array ? ParseNpy(*bytes) : client::FileTensor(*std::move(bytes));
    if (!tensor.ok()) return Invalid(path, ": ", tensor.status().message());
    (*request.mutable_inputs())[name] = *std::move(tensor);
    if (!is_array) {
      images.push_back(name);
      paths[name] = path;
    }
    if (feeds_first_step) request.mutable_steps(0)->add_inputs(name);
    if (IsParameter(request, name)) NarrowToFloat32(request.mutable_inputs()->at(name));
  }
  if (!request.pipeline().empty()) return paths;  // It has its own steps.

  std::erase_if(images, [&](const std::string& name) { return IsDecoded(request, name); });
  std::reverse(images.begin(), images.end());
  for (const std::string& name : images) DecodeFirst(name, request);
  return paths;
}

bool IsReadWithAlpha(const v1::RunRequest& request, const std::string& input) {
  for (const v1::Step& step : request.steps()) {
    for (int i = 0; i < step.inputs_size(); ++i) {
      if (step.inputs(i) == input && KeepsAlpha(step, i)) return true;
    }
  }
  return false;
}

absl::Status AddOutputs(const std::vector<NamedFile>& files, v1::RunRequest& request,
                        ImagePaths& images) {
  if (request.steps().empty()) return Invalid("--steps: there are no steps");
  if (!request.outputs().empty()) return Invalid("--steps: name the outputs with --output instead");
  v1::Step& last = *request.mutable_steps()->rbegin();
  if (last.name().empty()) last.set_name(UnusedName(request, "out"));
  const std::string last_name = last.name();
  for (const NamedFile& file : files) {
    const std::string& source = file.name.empty() ? last_name : file.name;
    const auto name = StepForFile(source, file, request);
    if (!name.ok()) return name.status();
    if (*name != source) images.emplace(*name, file.path);
    request.add_outputs()->set_name(*name);
  }
  return absl::OkStatus();
}

absl::Status Explain(const absl::Status& status, const v1::RunRequest& request,
                     const ImagePaths& images, bool numbered) {
  const v1::Error error = client::ErrorOf(status);
  absl::string_view rest = status.message();  // "step N (OPERATOR): CAUSE"
  if (!error.has_step() || !absl::ConsumePrefix(&rest, absl::StrCat("step ", error.step()))) {
    return status;
  }
  const std::pair<absl::string_view, absl::string_view> parts =
      absl::StrSplit(rest, absl::MaxSplits(": ", 1));
  const auto blame = [&](absl::string_view what) {
    return absl::Status(status.code(), absl::StrCat(what, ": ", parts.second));
  };
  const absl::string_view op = absl::StripSuffix(absl::StripPrefix(parts.first, " ("), ")");
  if (error.step() >= request.steps_size()) {
    // Which input a pipeline's step reads is known only to the daemon.
    const auto path = [](std::string* text, const auto& image) { *text += image.second; };
    return op == "decode" && !images.empty() ? blame(absl::StrJoin(images, " or ", path)) : status;
  }
  const v1::Step& step = request.steps(error.step());
  if (images.contains(step.name())) return blame(images.at(step.name()));
  const std::string label =
      numbered ? absl::StrCat("step ", UsersNumber(error.step(), request, images), parts.first)
               : std::string(op);
  if (!step.has_decode() || step.inputs().empty() || !images.contains(step.inputs(0))) {
    return blame(label);
  }
  const std::string& path = images.at(step.inputs(0));
  return blame(numbered ? absl::StrCat(path, ": ", label) : path);
}

void Renumber(const v1::RunRequest& request, const ImagePaths& images, v1::RunResponse& response) {
  for (v1::Placement& placement : *response.mutable_placements()) {
    placement.set_step(UsersNumber(placement.step(), request, images));
  }
  if (!response.has_report()) return;
  v1::Report& report = *response.mutable_report();
  for (auto* transforms : {report.mutable_steps(), report.mutable_outputs()}) {
    for (v1::Transform& transform : *transforms) {
      transform.set_step(UsersNumber(transform.step(), request, images));
    }
  }
}

}  // namespace pixmill::cli
