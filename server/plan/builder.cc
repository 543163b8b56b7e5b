#include "server/plan/builder.h"

#include <algorithm>

#include "server/base/checked.h"
#include "server/base/status.h"
#include "server/plan/cut_out.h"
#include "server/plan/derived.h"
#include "server/plan/work.h"

namespace pixmill {

bool View::IsDense() const {
  const Shape dense = DenseStrides(shape);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] > 1 && strides[axis] != dense[axis]) return false;
  }
  return true;
}

Operand Read(const View& view) { return {*view.buffer, view.offset * SizeOf(view.dtype), false}; }
Operand Write(const View& view) { return {*view.buffer, view.offset * SizeOf(view.dtype), true}; }

KernelSpec Kernel(std::string name, int group_size, const std::vector<Option>& options) {
  KernelSpec spec{std::move(name), group_size, ""};
  for (const Option& option : options) {
    absl::StrAppend(&spec.options, " -D", option.name, "=", option.value);
  }
  return spec;
}

BufferId PlanBuilder::AddBuffer(Buffer buffer) {
  buffer.step = step_;
  recording_.plan.buffers.push_back(std::move(buffer));
  return static_cast<BufferId>(recording_.plan.buffers.size()) - 1;
}

View PlanBuilder::DenseView(Buffer buffer, DataType dtype, const Shape& shape) {
  buffer.bytes = TensorDesc{dtype, shape}.bytes();
  return {std::make_shared<BufferId>(AddBuffer(std::move(buffer))), dtype, shape,
          DenseStrides(shape)};
}

View PlanBuilder::NewTensor(DataType dtype, const Shape& shape) {
  return DenseView({}, dtype, shape);
}

void SetContents(Buffer& buffer, const Tensor& tensor) {
  const bool strided = !tensor.strides.empty() && tensor.host;
  buffer.bytes = strided ? tensor.host->size() : tensor.desc.bytes();
  buffer.from_host = tensor.host.has_value();
  buffer.host = tensor.host.value_or(HostBytes());
  buffer.held = tensor.held;
  buffer.derived = tensor.held != nullptr ? tensor.derived : nullptr;
  buffer.lent = tensor.lent.has_value();
  buffer.strided = strided || (!tensor.strides.empty() && buffer.lent);
}

View PlanBuilder::Import(const Tensor& tensor) {
  View view = NewTensor(tensor.desc.dtype, tensor.desc.shape);
  BufferOf(view).step = -1;
  SetContents(BufferOf(view), tensor);
  if (!tensor.strides.empty() && (tensor.host || tensor.lent)) view.strides = tensor.strides;
  view.offset = tensor.lent.value_or(0);
  return view;
}

Status PlanBuilder::ReserveConstants(int64_t bytes) {
  constexpr int64_t kMostBytes = 64 << 20;
  recording_.reserved_bytes = SaturatingAdd(recording_.reserved_bytes, bytes);
  if (recording_.reserved_bytes <= kMostBytes) return OkStatus();
  return OverLimit("this width, height or channel count brings the request's weights and fills to ",
                   recording_.reserved_bytes, " bytes, over the fixed limit of ", kMostBytes);
}

void PlanBuilder::AddLaunch(KernelSpec kernel, std::vector<Row> rows) {
  std::erase_if(rows, [](const Row& row) { return row.groups == 0; });
  if (rows.empty()) return;
  for (const Row& row : rows) {
    for (Recording::PendingDecode& decode : recording_.decodes) {
      decode.may_shrink &= std::ranges::count(row.operands, decode.pixels, &Operand::buffer) == 0;
    }
  }
  recording_.plan.launches.push_back({std::move(kernel), std::move(rows)});
  recording_.work =
      SaturatingAdd(recording_.work, WorkOfLaunch(recording_.plan.launches.back(), *traits_));
}

void PlanBuilder::AddLaunch(KernelSpec kernel, Row row, std::optional<TeamKernel> for_teams) {
  if (row.groups == 0) return;
  std::vector<Row> rows;
  rows.push_back(std::move(row));
  AddLaunch(std::move(kernel), std::move(rows));
  recording_.plan.launches.back().for_teams = std::move(for_teams);
}

View PlanBuilder::Derive(const View& source, const TensorDesc& result, KernelSpec kernel, Row row) {
  const std::shared_ptr<DerivedTensors> derived = BufferOf(source).derived;
  std::string key = StrCat(kernel.Key(), ToString(result), source.offset, "/", row.params);
  // Tiles, and layers that share weights, ask for the same one many times.
  for (const auto* list : {&recording_.reused, &recording_.plan.derivations}) {
    for (const Derivation& made : *list) {
      if (made.source != *source.buffer || made.key != key) continue;
      return {std::make_shared<BufferId>(made.result), result.dtype, result.shape,
              DenseStrides(result.shape)};
    }
  }
  const std::shared_ptr<DeviceBlock> known = derived != nullptr ? derived->Find(key) : nullptr;
  View view = DenseView({.held = known}, result.dtype, result.shape);
  if (row.groups == 0) return view;
  if (derived != nullptr) {
    auto& list = known != nullptr ? recording_.reused : recording_.plan.derivations;
    list.push_back({*source.buffer, *view.buffer, std::move(key)});
  }
  if (known != nullptr) return view;
  row.operands = {Write(view), Read(source)};
  AddLaunch(std::move(kernel), std::move(row));
  return view;
}

View PlanBuilder::AddDecode(const View& file, const TensorDesc& image, bool has_windows) {
  View pixels = NewTensor(image.dtype, image.shape);
  recording_.decodes.push_back({.step = step_,
                                .launch = recording_.plan.launches.size(),
                                .file = *file.buffer,
                                .pixels = *pixels.buffer,
                                .image = image,
                                .window = {0, 0, image.shape[1], image.shape[0]},
                                .may_shrink = has_windows});
  return pixels;
}

bool PlanBuilder::MayShrinkTo(const View& view) const {
  const Buffer& buffer = recording_.plan.buffers[*view.buffer];
  const auto decode =
      std::ranges::find(recording_.decodes, *view.buffer, &Recording::PendingDecode::pixels);
  return decode != recording_.decodes.end() && decode->may_shrink && view.buffer.use_count() == 1 &&
         !buffer.wanted_on_host && !buffer.wanted_held;
}

void PlanBuilder::ShrinkTo(View& view) {
  if (!MayShrinkTo(view)) return;
  Recording::PendingDecode& decode =
      *std::ranges::find(recording_.decodes, *view.buffer, &Recording::PendingDecode::pixels);
  const std::optional<Rectangle> window = CutOut(decode.image.shape, view);
  if (!window) return;
  decode.window = {decode.window.left + window->left, decode.window.top + window->top,
                   window->width, window->height};
  decode.image.shape = {window->height, window->width, decode.image.shape[2]};
  BufferOf(view).bytes = decode.image.bytes();
}

void PlanBuilder::RecordLastDecode(const std::function<void(const DecodeTarget&)>& record) {
  const Recording::PendingDecode decode = std::move(recording_.decodes.back());
  recording_.decodes.pop_back();
  const auto whole = [](BufferId id, DataType dtype, const Shape& shape) {
    return View{std::make_shared<BufferId>(id), dtype, shape, DenseStrides(shape)};
  };
  std::vector<Launch>& launches = recording_.plan.launches;
  const auto earlier = std::ssize(launches);
  record({whole(decode.file, DataType::kUint8, {recording_.plan.buffers[decode.file].bytes}),
          decode.window, whole(decode.pixels, decode.image.dtype, decode.image.shape)});
  std::rotate(launches.begin() + static_cast<ptrdiff_t>(decode.launch), launches.begin() + earlier,
              launches.end());
}

void PlanBuilder::AddStageBefore(const View& input, const View& output, HostStage::Function run) {
  BufferOf(output).from_host = true;
  recording_.plan.before.push_back(
      {step_, op_name_, *input.buffer, *output.buffer, std::move(run), choice_.offer});
}

View PlanBuilder::AddStageAfter(const View& input, HostStage::Function run) {
  BufferOf(input).wanted_on_host = true;
  View result = DenseView({.from_host = true}, DataType::kUint8, {0});
  recording_.plan.after.push_back(
      {step_, op_name_, *input.buffer, *result.buffer, std::move(run), choice_.offer});
  return result;
}

View PlanBuilder::AddPrefix(const View& bytes, const View& length) {
  BufferOf(bytes).wanted_on_host = BufferOf(length).wanted_on_host = true;
  View result = DenseView({.from_host = true}, DataType::kUint8, {0});
  recording_.plan.prefixes.push_back({*bytes.buffer, *length.buffer, *result.buffer});
  return result;
}

void PlanBuilder::AddAttempt(const View& failed) {
  BufferOf(failed).wanted_on_host = true;
  recording_.plan.attempts.push_back({choice_.offer, *failed.buffer});
}

void PlanBuilder::AddCodecTime(int64_t nanoseconds) {
  recording_.work = SaturatingAdd(recording_.work, WorkOfCodec(nanoseconds, *traits_));
}

void PlanBuilder::AddDecoderMemory(int64_t bytes) {
  recording_.plan.decoder_bytes = SaturatingAdd(recording_.plan.decoder_bytes, bytes);
}

void PlanBuilder::AddEncoderMemory(int64_t bytes) {
  recording_.plan.encoder_bytes = SaturatingAdd(recording_.plan.encoder_bytes, bytes);
}

void PlanBuilder::AddPlacement(Placement placement) {
  placement.step = step_;
  recording_.placements.push_back(placement);
}

void PlanBuilder::BeginStep(int step, std::string op_name) {
  step_ = step;
  op_name_ = std::move(op_name);
  choice_ = {};
}

}  // namespace pixmill
