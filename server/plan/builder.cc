#include "server/plan/builder.h"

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
  plan_.buffers.push_back(std::move(buffer));
  return static_cast<BufferId>(plan_.buffers.size()) - 1;
}

View PlanBuilder::DenseView(Buffer buffer, DataType dtype, const Shape& shape) {
  buffer.bytes = TensorDesc{dtype, shape}.bytes();
  return {std::make_shared<BufferId>(AddBuffer(std::move(buffer))), dtype, shape,
          DenseStrides(shape)};
}

View PlanBuilder::NewTensor(DataType dtype, const Shape& shape) {
  return DenseView({}, dtype, shape);
}

View PlanBuilder::Import(const Tensor& tensor) {
  View view = DenseView({.from_host = tensor.host.has_value(),
                         .host = tensor.host.value_or(HostBytes()),
                         .held = tensor.held,
                         .derived = tensor.held != nullptr ? tensor.derived : nullptr},
                        tensor.desc.dtype, tensor.desc.shape);
  BufferOf(view).step = -1;
  if (!tensor.strides.empty() && tensor.host) {
    view.strides = tensor.strides;
    BufferOf(view).bytes = tensor.host->size();
  }
  return view;
}

Status PlanBuilder::ReserveConstants(int64_t bytes) {
  constexpr int64_t kMostBytes = 64 << 20;
  reserved_bytes_ = SaturatingAdd(reserved_bytes_, bytes);
  if (reserved_bytes_ <= kMostBytes) return OkStatus();
  return OverLimit("this width, height or channel count brings the request's weights and fills to ",
                   reserved_bytes_, " bytes, over the fixed limit of ", kMostBytes);
}

void PlanBuilder::AddLaunch(KernelSpec kernel, std::vector<Row> rows) {
  std::erase_if(rows, [](const Row& row) { return row.groups == 0; });
  if (rows.empty()) return;
  for (const Row& row : rows) {
    for (const Operand& operand : row.operands) shrinkable_.erase(operand.buffer);
  }
  plan_.launches.push_back({std::move(kernel), std::move(rows)});
  work_ = SaturatingAdd(work_, WorkOfLaunch(plan_.launches.back(), *traits_));
}

void PlanBuilder::AddLaunch(KernelSpec kernel, Row row) {
  std::vector<Row> rows;
  rows.push_back(std::move(row));
  AddLaunch(std::move(kernel), std::move(rows));
}

View PlanBuilder::Derive(const View& source, const TensorDesc& result, KernelSpec kernel, Row row) {
  const std::shared_ptr<DerivedTensors> derived = BufferOf(source).derived;
  std::string key = StrCat(kernel.Key(), ToString(result), source.offset, "/", row.params);
  const std::shared_ptr<DeviceBlock> known = derived != nullptr ? derived->Find(key) : nullptr;
  View view = DenseView({.held = known}, result.dtype, result.shape);
  if (known != nullptr || row.groups == 0) return view;
  if (derived != nullptr)
    plan_.derivations.push_back({*source.buffer, *view.buffer, std::move(key)});
  row.operands = {Write(view), Read(source)};
  AddLaunch(std::move(kernel), std::move(row));
  return view;
}

View PlanBuilder::AddHostDecode(const View& file, const TensorDesc& output, int64_t effort,
                                HostStage::Function run) {
  View result = DenseView({.from_host = true}, output.dtype, output.shape);
  plan_.before.push_back({step_, op_name_, *file.buffer, *result.buffer, std::move(run), effort});
  plan_.images.push_back({Decoder::kHost, effort, *result.buffer});
  return result;
}

void PlanBuilder::OfferWindows(const View& image, WindowDecoder decoder) {
  shrinkable_[*image.buffer] = {plan_.before.size() - 1, image.shape, std::move(decoder)};
}

bool PlanBuilder::MayShrinkTo(const View& view) const {
  const Buffer& buffer = plan_.buffers[*view.buffer];
  return shrinkable_.contains(*view.buffer) && view.buffer.use_count() == 1 &&
         !buffer.wanted_on_host && !buffer.wanted_held;
}

void PlanBuilder::ShrinkTo(View& view) {
  if (!MayShrinkTo(view)) return;
  const Shrinkable image = std::move(shrinkable_.extract(*view.buffer).mapped());
  const std::optional<Rectangle> window = CutOut(image.shape, view);
  if (!window) return;
  BufferOf(view).bytes =
      TensorDesc{view.dtype, {window->height, window->width, image.shape[2]}}.bytes();
  plan_.before[image.stage].run = image.decoder(*window);
}

View PlanBuilder::AddDeviceDecode(const View& pixels, int64_t effort) {
  View status = DenseView({.wanted_on_host = true}, DataType::kInt32, {1});
  plan_.images.push_back({Decoder::kDevice, effort, *pixels.buffer, *status.buffer});
  return status;
}

View PlanBuilder::AddStageAfter(const View& input, HostStage::Function run) {
  BufferOf(input).wanted_on_host = true;
  View result = DenseView({.from_host = true}, DataType::kUint8, {0});
  plan_.after.push_back({step_, op_name_, *input.buffer, *result.buffer, std::move(run)});
  return result;
}

void PlanBuilder::AddCodecTime(int64_t nanoseconds) {
  work_ = SaturatingAdd(work_, WorkOfCodec(nanoseconds, *traits_));
}

void PlanBuilder::AddPlacement(Placement placement) {
  placement.step = step_;
  placements_.push_back(placement);
}

void PlanBuilder::BeginStep(int step, std::string op_name) {
  step_ = step;
  op_name_ = std::move(op_name);
}

}  // namespace pixmill
