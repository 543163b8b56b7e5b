#include "server/pipeline/definition.h"

#include <algorithm>
#include <filesystem>
#include <set>

#include "server/plan/wire_tensor.h"

namespace pixmill {
namespace {

constexpr int kFormatVersion = 1;
constexpr int kMostInputs = 256;
constexpr size_t kLongestName = 128;
constexpr int64_t kLongestExampleSide = 16384;
constexpr char kDefaultOutput[] = "output";

using Sizes = google::protobuf::RepeatedField<int64_t>;

class Checker {
 public:
  explicit Checker(PipelineDefinition& definition)
      : file_(definition.file), places_(definition.places) {}

  Status Check();

 private:
  Status TakeName(const std::string& path, const std::string& name);
  Status CheckShape(const std::string& path, const Sizes& shape) const;
  Status CheckImageFile(const std::string& path, file::Input& input) const;
  Status CheckTensor(const std::string& path, const file::Input& input) const;
  Status CheckConstant(const std::string& path, const file::Constant& constant) const;
  bool IsPlainInput(const std::string& name) const;
  Status CheckSteps();
  Status CheckOutputs();

  file::Pipeline& file_;
  const JsonPlaces& places_;
  std::set<std::string> names_;
};

Status Checker::TakeName(const std::string& path, const std::string& name) {
  if (name.empty()) return places_.ErrorAt(path, "name is required");
  if (name.size() > kLongestName) {
    return places_.ErrorAt(path + ".name", "a name has up to ", kLongestName, " bytes");
  }
  if (names_.insert(name).second) return OkStatus();
  return places_.ErrorAt(path + ".name", Quote(name),
                         " is taken by an input, a constant or a step");
}

Status Checker::CheckShape(const std::string& path, const Sizes& shape) const {
  if (shape.size() > kMaxRank) {
    return places_.ErrorAt(path, "has ", shape.size(), " axes; the most is ", kMaxRank);
  }
  if (std::ranges::all_of(shape, [](int64_t size) { return size >= kAnySize; })) return OkStatus();
  return places_.ErrorAt(path, "a size is 0 or more, or -1 for any");
}

Status Checker::CheckImageFile(const std::string& path, file::Input& input) const {
  for (const char* field : {".dtype", ".shape", ".quantization", ".example_values"}) {
    if (places_.Has(path + field))
      return places_.ErrorAt(path + field, "image_file is in its place");
  }
  const Sizes& example = input.example_shape();
  const auto is_side = [](int64_t size) { return size >= 1 && size <= kLongestExampleSide; };
  if (!example.empty() && (example.size() != 2 || !std::ranges::all_of(example, is_side))) {
    return places_.ErrorAt(path + ".example_shape",
                           "an image file's is [height, width], each 1 to ", kLongestExampleSide);
  }
  input.set_dtype(v1::Tensor::UINT8);
  input.add_shape(kAnySize);
  return OkStatus();
}

Status Checker::CheckTensor(const std::string& path, const file::Input& input) const {
  const StatusOr<DataType> dtype = ParseDataType(input.dtype());
  if (!dtype.ok() || !places_.Has(path + ".shape")) {
    return places_.ErrorAt(path, "give dtype and shape, or image_file");
  }
  RETURN_IF_ERROR(CheckShape(path + ".shape", input.shape()));
  if (input.has_quantization()) {
    RETURN_IF_ERROR(places_.Check(path + ".quantization",
                                  ParseQuantization(input.quantization(), *dtype).status()));
  }
  if (!input.example_values().empty() &&
      (*dtype != DataType::kInt32 ||
       !FitsShape(Shape{input.example_values_size()}, input.shape()))) {
    return places_.ErrorAt(path + ".example_values", "must fill an INT32 input of one axis");
  }
  if (input.example_shape().empty() || FitsShape(input.example_shape(), input.shape())) {
    return OkStatus();
  }
  return places_.ErrorAt(path + ".example_shape", "must be shape with a size in place of each -1");
}

Status Checker::CheckConstant(const std::string& path, const file::Constant& constant) const {
  if (constant.file().empty()) return places_.ErrorAt(path, "file is required");
  const std::filesystem::path name(constant.file());
  if (name.is_absolute() || std::find(name.begin(), name.end(), "..") != name.end() ||
      constant.file().find('\0') != std::string::npos) {
    return places_.ErrorAt(path + ".file", Quote(constant.file()),
                           " must be a name within the pipeline's folder");
  }
  return OkStatus();
}

bool Checker::IsPlainInput(const std::string& name) const {
  return std::ranges::any_of(file_.inputs(), [&](const file::Input& input) {
    return input.name() == name && !input.image_file();
  });
}

Status Checker::CheckSteps() {
  if (file_.steps().empty()) return places_.ErrorAt("steps", "at least one is required");
  // A request's "only input" would count the constants too.
  if (file_.steps(0).inputs().empty()) {
    if (file_.inputs_size() > 1) {
      return places_.ErrorAt("steps[0]", "inputs must be named, since the pipeline has ",
                             file_.inputs_size());
    }
    file_.mutable_steps(0)->add_inputs(file_.inputs(0).name());
  }
  for (int i = 0; i < file_.steps_size(); ++i) {
    const v1::Step& step = file_.steps(i);
    const std::string path = StrCat("steps[", i, "]");
    if (step.op_case() == v1::Step::OP_NOT_SET) return places_.ErrorAt(path, "has no operator");
    for (const std::string& input : step.inputs()) {
      if (names_.contains(input)) continue;
      return places_.ErrorAt(path + ".inputs", Quote(input),
                             " is not an input, a constant or an earlier step");
    }
    if (step.has_decode() && !step.inputs().empty() && IsPlainInput(step.inputs(0))) {
      return places_.ErrorAt(path, "decodes the input ", Quote(step.inputs(0)),
                             ", which must then be declared with image_file");
    }
    if (!step.name().empty()) RETURN_IF_ERROR(TakeName(path, step.name()));
  }
  return OkStatus();
}

Status Checker::CheckOutputs() {
  if (file_.outputs().empty()) file_.add_outputs();
  v1::Step& last = *file_.mutable_steps()->rbegin();
  std::set<std::string> steps;
  for (const v1::Step& step : file_.steps()) steps.insert(step.name());
  std::set<std::string> listed;
  for (int i = 0; i < file_.outputs_size(); ++i) {
    file::Output& output = *file_.mutable_outputs(i);
    const std::string path = StrCat("outputs[", i, "]");
    if (!output.step().empty()) {
      if (!steps.contains(output.step())) {
        return places_.ErrorAt(path + ".step", "no step is named ", Quote(output.step()));
      }
      if (output.name().empty()) output.set_name(output.step());
      if (output.name().size() > kLongestName ||
          (output.name() != output.step() && steps.contains(output.name()))) {
        return places_.ErrorAt(path + ".name", "must have up to ", kLongestName,
                               " bytes, and be no other step's");
      }
    } else if (output.name().empty()) {
      if (last.name().empty() && names_.contains(kDefaultOutput)) {
        return places_.ErrorAt(StrCat("steps[", file_.steps_size() - 1, "]"),
                               "needs a name, since ", Quote(kDefaultOutput), " is taken");
      }
      if (last.name().empty()) last.set_name(kDefaultOutput);
      output.set_name(last.name());
    } else if (!steps.contains(output.name())) {
      return places_.ErrorAt(path + ".name", "no step is named ", Quote(output.name()));
    }
    if (output.step().empty()) output.set_step(output.name());
    if (!listed.insert(output.name()).second) {
      return places_.ErrorAt(path, Quote(output.name()), " is listed twice");
    }
    RETURN_IF_ERROR(CheckShape(path + ".shape", output.shape()));
  }
  return OkStatus();
}

Status Checker::Check() {
  if (file_.format_version() != kFormatVersion) {
    return places_.ErrorAt("format_version", "is required, and must be ", kFormatVersion);
  }
  if (file_.inputs().empty() || file_.inputs_size() > kMostInputs) {
    return places_.ErrorAt("inputs", "a pipeline has 1 to ", kMostInputs);
  }
  for (int i = 0; i < file_.inputs_size(); ++i) {
    file::Input& input = *file_.mutable_inputs(i);
    const std::string path = StrCat("inputs[", i, "]");
    RETURN_IF_ERROR(TakeName(path, input.name()));
    RETURN_IF_ERROR(input.image_file() ? CheckImageFile(path, input) : CheckTensor(path, input));
  }
  for (int i = 0; i < file_.constants_size(); ++i) {
    const std::string path = StrCat("constants[", i, "]");
    RETURN_IF_ERROR(TakeName(path, file_.constants(i).name()));
    RETURN_IF_ERROR(CheckConstant(path, file_.constants(i)));
  }
  RETURN_IF_ERROR(CheckSteps());
  return CheckOutputs();
}

}  // namespace

StatusOr<PipelineDefinition> ParsePipeline(const std::string& file_name, std::string_view text) {
  if (std::ssize(text) > kLargestPipelineFile) {
    return BadRequest(file_name, ": the file is over ", kLargestPipelineFile,
                      " bytes; put large arrays in constants");
  }
  PipelineDefinition definition;
  StatusOr<JsonPlaces> places =
      ReadJson(text, {.file_name = file_name, .first_field = "format_version"}, definition.file);
  // A later format's new fields are no misspellings.
  if (definition.file.format_version() > kFormatVersion) {
    return BadRequest(file_name, ": format_version ", definition.file.format_version(),
                      " needs a later pixmill; this one reads up to ", kFormatVersion);
  }
  ASSIGN_OR_RETURN(definition.places, std::move(places));
  RETURN_IF_ERROR(Checker(definition).Check());
  return definition;
}

}  // namespace pixmill
