#include "server/pipeline/pipeline.h"

#include <algorithm>
#include <thread>

#include "absl/strings/str_join.h"
#include "server/plan/mixing.h"
#include "server/plan/padding.h"
#include "server/plan/wire_tensor.h"

namespace pixmill {
namespace {

constexpr std::chrono::seconds kLongestWaitForRoom{60};
constexpr std::chrono::milliseconds kRetryPause{20};

template <typename Sizes>
Shape ToShape(const Sizes& sizes) {
  return {sizes.begin(), sizes.end()};
}

bool Declares(const file::Pipeline& file, const std::string& input) {
  return std::ranges::find(file.inputs(), input, &file::Input::name) != file.inputs().end();
}

// An array stands in for a file if it is like what the step would make of one.
Status CheckDecoded(const v1::Decode& decode, const TensorDesc& array) {
  const v1::ConvertColor::Color color = decode.color();
  const bool has_alpha = color == v1::ConvertColor::RGBA || color == v1::ConvertColor::BGRA;
  const int channels = color == v1::ConvertColor::GRAY ? 1 : has_alpha ? 4 : 3;
  const TensorDesc image{
      decode.dtype() == v1::Tensor::UINT16 ? DataType::kUint16 : DataType::kUint8,
      {kAnySize, kAnySize, channels}};
  if (decode.pass_arrays() || decode.stored() ||
      (array.dtype == image.dtype && FitsShape(array.shape, image.shape))) {
    return OkStatus();
  }
  return BadRequest("it must be an image file's bytes, UINT8 [-1], or the decoded image, ",
                    ToString(image), ", not ", ToString(array));
}

// The names of the steps whose rows a batch call joins.
std::set<std::string> JoinedSteps(const file::Pipeline& file) {
  std::set<std::string> names;
  bool joined = false;
  for (const v1::Step& step : file.steps()) {
    if (!step.inputs().empty()) joined = names.contains(step.inputs(0));
    joined = step.has_join_rows() || (joined && PassesJoinOn(step));
    if (joined) names.insert(step.name());
  }
  return names;
}

void RenameOnlyInput(const std::string& name, Request& request) {
  auto& inputs = *request.message.mutable_inputs();
  const std::string sent = inputs.begin()->first;
  if (sent == name) return;
  v1::Tensor tensor = std::move(inputs.begin()->second);
  inputs.clear();
  inputs[name] = std::move(tensor);
  const auto rename = [sent, name](InputData& data) {
    if (auto entry = data.extract(sent)) data[name] = std::move(entry.mapped());
  };
  rename(request.data);
  if (!request.read_data) return;
  request.read_data = [read = std::move(request.read_data), rename](const HostAllocator& allocate,
                                                                    InputData& data) {
    RETURN_IF_ERROR(read(allocate, data));
    rename(data);
    return OkStatus();
  };
}

// Moves each output's quality to its step.
void TakeQualities(v1::RunRequest& request) {
  auto& steps = *request.mutable_steps();
  for (v1::Output& output : *request.mutable_outputs()) {
    if (output.quality() == 0) continue;
    // From the end, since a one_of's choices come before it.
    std::set<std::string> names = {output.name().empty() ? steps.rbegin()->name() : output.name()};
    for (auto step = steps.rbegin(); step != steps.rend(); ++step) {
      if (names.erase(step->name()) == 0) continue;
      if (step->has_encode()) step->mutable_encode()->set_quality(output.quality());
      if (step->has_one_of()) names.insert(step->inputs().begin(), step->inputs().end());
    }
    output.clear_quality();
  }
}

// The names of the Encode steps, and of those that choose among their files.
std::set<std::string> FileSteps(const file::Pipeline& file) {
  std::set<std::string> names;
  const auto is_file = [&](const std::string& name) { return names.contains(name); };
  for (const v1::Step& step : file.steps()) {
    const bool chooses_file =
        step.has_one_of() && !step.inputs().empty() && std::ranges::all_of(step.inputs(), is_file);
    if (step.has_encode() || chooses_file) names.insert(step.name());
  }
  return names;
}

// Runs the request's inputs as each item of a small batch, and describes one row.
StatusOr<v1::RunResponse> WarmUpAsBatch(Request request, Engine& engine) {
  constexpr int kItems = 2;
  BatchRequest batch{.all_or_nothing = true};
  for (const auto& [name, tensor] : request.message.inputs()) {
    ItemInput& input = batch.item_inputs.emplace_back();
    input.message.set_name(name);
    for (int item = 0; item < kItems; ++item) *input.message.add_tensors() = tensor;
    input.data.assign(kItems, request.data[name]);
  }
  request.message.clear_inputs();
  request.data.clear();
  // With the same draws, the rows stack.
  auto& positions = *request.message.mutable_draws()->mutable_positions();
  positions.Resize(kItems, uint64_t{positions[0]});
  batch.common = std::move(request);
  ASSIGN_OR_RETURN(const BatchReply reply, engine.WarmUp(batch));
  v1::RunResponse response;
  for (const v1::BatchOutput& output : reply.message.outputs()) {
    auto& shape = *(*response.add_outputs() = output.tensor()).mutable_shape();
    if (output.file_sizes().empty() && output.row_counts().empty()) shape.erase(shape.begin());
  }
  return response;
}

// Steps that mix rows suit a batch call, or else a single request whose input is a batch.
StatusOr<v1::RunResponse> WarmUp(const Request& request, Engine& engine) {
  Status as_batch;
  if (std::ranges::any_of(request.message.steps(), MixesRows)) {
    StatusOr<v1::RunResponse> response = WarmUpAsBatch(request, engine);
    if (!absl::IsInvalidArgument(response.status())) return response;
    as_batch = response.status();
  }
  StatusOr<Reply> reply = engine.WarmUp(request);
  if (reply.ok()) return std::move(reply->message);
  return as_batch.ok() || !absl::IsInvalidArgument(reply.status()) ? reply.status() : as_batch;
}

}  // namespace

Pipeline::Pipeline(PipelineSource& source, Engine& engine)
    : engine_(engine),
      file_(std::move(source.definition.file)),
      hashes_(std::move(source.hashes)),
      file_steps_(FileSteps(file_)) {
  for (int i = 0; i < file_.constants_size(); ++i) {
    constants_[file_.constants(i).name()] = Engine::MakeConstant(std::move(source.constants[i]));
  }
  for (v1::Step& step : *file_.mutable_steps()) {
    if (!step.has_decode() || step.inputs().empty() || !Declares(file_, step.inputs(0))) continue;
    decodes_.emplace(step.inputs(0), step.decode());
    step.mutable_decode()->set_pass_arrays(true);
  }
  info_.set_name(source.name);
  info_.set_description(file_.description());
  for (const file::Input& input : file_.inputs()) {
    v1::TensorInfo& info = *info_.add_inputs();
    info.set_name(input.name());
    info.set_dtype(input.dtype());
    *info.mutable_shape() = input.shape();
    info.set_image_file(input.image_file());
  }
}

StatusOr<std::shared_ptr<const Pipeline>> Pipeline::Prepare(PipelineSource source, Engine& engine,
                                                            const StopCondition& stop_condition) {
  std::shared_ptr<Pipeline> pipeline(new Pipeline(source, engine));
  RETURN_IF_ERROR(pipeline->RunOnSamples(source.definition.places, stop_condition));
  RETURN_IF_ERROR(pipeline->ApplyDeclaredShapes(source.definition.places));
  return pipeline;
}

const std::string& Pipeline::StepNamed(const std::string& name) const {
  const auto output = std::ranges::find(file_.outputs(), name, &file::Output::name);
  return output == file_.outputs().end() ? name : output->step();
}

const v1::Step* Pipeline::FindStep(const std::string& name) const {
  const auto found = std::ranges::find(file_.steps(), StepNamed(name), &v1::Step::name);
  return name.empty() || found == file_.steps().end() ? nullptr : &*found;
}

Status Pipeline::Conform(const file::Input& declared, bool held, TensorDesc& desc) const {
  if (declared.has_quantization() && !desc.quantization) {
    if (held)
      return BadRequest("it is quantized, so a held tensor must have been uploaded as such");
    desc.quantization = {declared.quantization().scale(), declared.quantization().zero_point()};
  }
  const TensorDesc wanted{static_cast<DataType>(declared.dtype()), ToShape(declared.shape())};
  if (desc.dtype == wanted.dtype && FitsShape(desc.shape, wanted.shape)) return OkStatus();
  const auto [first, end] = decodes_.equal_range(declared.name());
  for (auto decode = first; decode != end; ++decode) {
    RETURN_IF_ERROR(CheckDecoded(decode->second, desc));
  }
  if (first != end) return OkStatus();
  return BadRequest("it must be ", declared.image_file() ? "an image file's bytes, " : "",
                    ToString(wanted), ", not ", ToString(desc));
}

Status Pipeline::CheckInput(const file::Input& declared, Request& request) const {
  const auto found = request.message.mutable_inputs()->find(declared.name());
  if (found == request.message.inputs().end()) return BadRequest("the request lacks it");
  v1::Tensor& input = found->second;
  if (input.has_handle()) {
    ASSIGN_OR_RETURN(const auto held, engine_.handles().Find(request.caller.owner, input.handle()));
    TensorDesc desc = held->desc();
    return Conform(declared, true, desc);
  }
  ASSIGN_OR_RETURN(TensorDesc desc, ParseDesc(input, engine_.limits()));
  RETURN_IF_ERROR(Conform(declared, false, desc));
  Describe(desc, input);
  return OkStatus();
}

Status Pipeline::InInput(const file::Input& declared, const Status& status) const {
  if (status.ok()) return status;
  return Within(StrCat("input ", Quote(declared.name()), " of pipeline ", Quote(info_.name())),
                status);
}

void Pipeline::AddSteps(Request& request) const {
  *request.message.mutable_steps() = file_.steps();
  request.constants = constants_;
}

Status Pipeline::Expand(Request& request) const {
  if (file_.inputs_size() == 1 && request.message.inputs_size() == 1) {
    RenameOnlyInput(file_.inputs(0).name(), request);
  }
  return Expand(request, {});
}

Status Pipeline::Expand(BatchRequest& request) const {
  v1::RunRequest& message = request.common.message;
  if (file_.inputs_size() == 1 && request.item_inputs.size() == 1 && message.inputs().empty()) {
    request.item_inputs[0].message.set_name(file_.inputs(0).name());
  }
  std::vector<std::string> per_item;
  for (const ItemInput& input : request.item_inputs) per_item.push_back(input.message.name());
  const bool default_outputs = message.outputs().empty();
  RETURN_IF_ERROR(Expand(request.common, per_item));
  if (default_outputs) {
    for (v1::Output& output : *message.mutable_outputs()) output.clear_keep();
  }
  request.check_item = [self = shared_from_this()](const std::string& name, bool held,
                                                   TensorDesc& desc) {
    const file::Input& declared =
        *std::ranges::find(self->file_.inputs(), name, &file::Input::name);
    return self->InInput(declared, self->Conform(declared, held, desc));
  };
  return OkStatus();
}

Status Pipeline::Expand(Request& request, const std::vector<std::string>& per_item) const {
  v1::RunRequest& message = request.message;
  std::vector<std::string> unknown = per_item;
  for (const auto& input : message.inputs()) unknown.push_back(input.first);
  std::erase_if(unknown, [&](const std::string& name) { return Declares(file_, name); });
  if (!unknown.empty()) {
    // The first in order, since a map has none and a request should always fail the same way.
    return BadRequest("pipeline ", Quote(info_.name()), " has no input ",
                      Quote(std::ranges::min(unknown)), "; it takes ", ListNames(info_.inputs()));
  }
  for (const file::Input& declared : file_.inputs()) {
    if (std::ranges::count(per_item, declared.name()) > 0) continue;
    RETURN_IF_ERROR(InInput(declared, CheckInput(declared, request)));
  }
  message.clear_pipeline();
  AddSteps(request);
  if (message.outputs().empty()) {
    for (const file::Output& declared : file_.outputs()) {
      v1::Output& output = *message.add_outputs();
      output.set_name(declared.name());
      output.set_keep(declared.keep());
    }
  }
  for (v1::Output& output : *message.mutable_outputs()) {
    const std::string step = StepNamed(output.name());
    if (step != output.name() && output.label().empty()) output.set_label(output.name());
    output.set_name(step);
  }
  TakeQualities(message);
  return OkStatus();
}

StatusOr<v1::RunResponse> Pipeline::Try(const Sample& sample,
                                        const StopCondition& stop_condition) const {
  Request request{.stop_condition = stop_condition};
  request.message.set_priority(v1::RunRequest::HIGH);
  for (int i = 0; i < file_.inputs_size(); ++i) {
    const file::Input& declared = file_.inputs(i);
    HostBytes& data = request.data[declared.name()];
    ASSIGN_OR_RETURN(data, MakeInput(file_, sample, i, engine_.limits()));
    v1::Tensor& input = (*request.message.mutable_inputs())[declared.name()];
    Describe({static_cast<DataType>(declared.dtype()),
              declared.image_file() ? Shape{data.size()} : sample.shapes[i]},
             input);
    if (declared.has_quantization()) *input.mutable_quantization() = declared.quantization();
  }
  AddSteps(request);
  ApplyDraw(sample.draw, request.message);
  for (const file::Output& output : file_.outputs()) {
    v1::Output& wanted = *request.message.add_outputs();
    wanted.set_name(output.step());
    wanted.set_label(output.name());
  }
  // A daemon that is full, or is rebuilding a device, says nothing about the pipeline.
  for (const Time start = Clock::now();;) {
    StatusOr<v1::RunResponse> reply = WarmUp(request, engine_);
    const bool passing = RetryAfterOf(reply.status()) || absl::IsUnavailable(reply.status());
    if (!passing || Clock::now() - start > kLongestWaitForRoom) return reply;
    std::this_thread::sleep_for(kRetryPause);
  }
}

Status Pipeline::Observe(const v1::RunResponse& response) {
  if (info_.outputs().empty()) {
    const std::set<std::string> joined = JoinedSteps(file_);
    for (const v1::Tensor& output : response.outputs()) {
      v1::TensorInfo& info = *info_.add_outputs();
      info.set_name(output.name());
      info.set_dtype(output.dtype());
      *info.mutable_shape() = output.shape();
      info.set_image_file(GivesFile(output.name()));
      info.set_joined(joined.contains(StepNamed(output.name())) && !output.shape().empty());
      if (info.image_file() || info.joined()) info.set_shape(0, kAnySize);
    }
  }
  for (int i = 0; i < info_.outputs_size(); ++i) {
    auto& known = *info_.mutable_outputs(i)->mutable_shape();
    const v1::Tensor& seen = response.outputs(i);
    if (seen.dtype() != info_.outputs(i).dtype() || seen.shape_size() != known.size()) {
      const TensorDesc one{static_cast<DataType>(info_.outputs(i).dtype()), ToShape(known)};
      const TensorDesc other{static_cast<DataType>(seen.dtype()), ToShape(seen.shape())};
      return BadRequest("output ", Quote(seen.name()), " is ", ToString(one), " or ",
                        ToString(other), ", but needs one type and one number of axes");
    }
    for (int axis = 0; axis < known.size(); ++axis) {
      if (known[axis] != seen.shape(axis)) known[axis] = kAnySize;
    }
  }
  return OkStatus();
}

Status Pipeline::RunOnSamples(const JsonPlaces& places, const StopCondition& stop_condition) {
  const auto blame = [&](const Status& status, const Sample& sample, const char* hint = "") {
    const std::optional<int> step = StepOf(status);
    return BadRequest(places.Locate(step ? StrCat("steps[", *step, "]") : ""), ": ",
                      status.message(), " (tried with ", ToString(file_, sample), hint, ")");
  };
  // The steps may refuse a sample. Any other failure ends the rehearsal.
  const auto run = [&](const Sample& sample, Status& refusal) -> Status {
    const StatusOr<v1::RunResponse> reply = Try(sample, stop_condition);
    refusal = reply.status();
    if (absl::IsInvalidArgument(refusal)) return OkStatus();
    const Status status = reply.ok() ? Observe(*reply) : refusal;
    return status.ok() ? status : blame(status, sample);
  };

  const std::vector<Sample> samples = FirstSamples(file_);
  std::vector<Status> refusals;
  const int draws = DrawsToTry(file_, engine_.operators());
  for (const Sample& base : samples) {
    Status& refusal = refusals.emplace_back();
    for (Sample drawn = base; drawn.draw < draws && refusal.ok(); ++drawn.draw) {
      RETURN_IF_ERROR(run(drawn, refusal));
    }
    if (!refusal.ok()) continue;
    // Whether an output's size follows the inputs' may depend on the steps that an item takes.
    for (Sample sample : Variations(file_, base)) {
      for (; sample.draw < std::min(draws, ForcedDraws(file_.steps())); ++sample.draw) {
        RETURN_IF_ERROR(run(sample, refusal));
      }
    }
    return OkStatus();
  }
  const bool size_matters = refusals.front() != refusals.back();
  return blame(refusals.front(), samples.front(),
               size_matters ? "; example_shape sets the sizes" : "");
}

Status Pipeline::ApplyDeclaredShapes(const JsonPlaces& places) {
  for (int i = 0; i < file_.outputs_size(); ++i) {
    const std::string path = StrCat("outputs[", i, "].shape");
    if (!places.Has(path)) continue;
    const auto& declared = file_.outputs(i).shape();
    auto& seen = *info_.mutable_outputs(i)->mutable_shape();
    const auto covers = [](int64_t wanted, int64_t size) {
      return wanted == kAnySize || wanted == size;
    };
    if (!std::ranges::equal(declared, seen, covers)) {
      return places.ErrorAt(path, "the steps give ", ToString(ToShape(seen)));
    }
    seen = declared;
  }
  return OkStatus();
}

std::string ListNames(const google::protobuf::RepeatedPtrField<v1::TensorInfo>& tensors) {
  constexpr int kMostListed = 8;
  std::vector<std::string> names;
  for (const v1::TensorInfo& tensor : tensors) {
    if (std::ssize(names) == kMostListed) return absl::StrJoin(names, ", ") + " and more";
    names.push_back(Quote(tensor.name()));
  }
  return absl::StrJoin(names, ", ");
}

}  // namespace pixmill
