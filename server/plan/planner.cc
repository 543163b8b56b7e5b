#include "server/plan/planner.h"

#include <algorithm>
#include <cstring>

#include "server/base/checked.h"
#include "server/plan/derived.h"
#include "server/plan/memory.h"
#include "server/plan/plan_cache.h"
#include "server/plan/wire_tensor.h"

namespace pixmill {
namespace {

bool IsDenseOnHost(const Tensor& tensor) { return tensor.host && tensor.strides.empty(); }

StatusOr<HostBytes> BytesOf(const Prefix& prefix, const Plan& plan) {
  const Buffer& buffer = plan.buffers[prefix.bytes];
  uint32_t length = 0;
  std::memcpy(&length, plan.buffers[prefix.length].host.data(), sizeof(length));
  if (length > buffer.bytes) {
    return absl::InternalError(
        StrCat("a kernel reports a result of ", length, " bytes in a buffer of ", buffer.bytes));
  }
  if (length == buffer.host.size()) return buffer.host;
  // A small buffer is downloaded whole, with all the batch's others, which an answer must not keep.
  ASSIGN_OR_RETURN(HostBytes bytes, HostBytes::OnHeap(length));
  std::copy_n(buffer.host.data(), length, bytes.data());
  return bytes;
}

StatusOr<HostBytes> OpenEndedBytes(BufferId result, const Plan& plan) {
  const auto prefix = std::ranges::find(plan.prefixes, result, &Prefix::result);
  if (prefix != plan.prefixes.end()) return BytesOf(*prefix, plan);
  return plan.buffers[result].host;
}

}  // namespace

Planner::Planner(std::shared_ptr<const Graph> graph, std::vector<Tensor> inputs,
                 const Limits& limits, const DrawKey& key)
    : graph_(std::move(graph)),
      limits_(limits),
      slots_(inputs.size() + graph_->nodes.size()),
      steps_(*graph_, key) {
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (graph_->is_traced) slots_[i].entry = trail_.AddInput(inputs[i].desc.shape);
    slots_[i].tensor = std::move(inputs[i]);
  }
  for (size_t step = 0; step < graph_->nodes.size(); ++step) {
    if (ReadsOnlyShape(step)) continue;
    for (const int input : ValuesReadBy(step)) ++slots_[input].uses_left;
    if (Slot* read = SlotReadBy(step)) ++read->host_uses_left;
  }
  for (const Graph::Output& output : graph_->outputs) {
    (output.keep ? slots_[output.tensor].kept : slots_[output.tensor].returned) = true;
  }
}

bool Planner::done() const {
  return next_node_ == graph_->nodes.size() && std::ranges::none_of(slots_, [](const Slot& slot) {
           return slot.kept && slot.tensor.held == nullptr;
         });
}

bool Planner::sizes_known() const {
  return next_node_ == graph_->nodes.size() && std::ranges::none_of(slots_, &Slot::open_ended);
}

Value& Planner::ValueOf(Slot& slot, PlanBuilder& builder) {
  if (slot.value) return *slot.value;
  View view = builder.Import(slot.tensor);
  slot.imported = *view.buffer;
  return slot.value.emplace(slot.tensor.desc, std::move(view));
}

Planner::Slot* Planner::SlotReadBy(size_t step) {
  if (!steps_.Runs(step)) return nullptr;
  const Graph::Node& node = graph_->nodes[step];
  if (node.op->reads == Operator::Reads::kFile) {
    Slot& slot = slots_[node.inputs[0]];
    // An array that is passed on stays where it is, which may be on the device.
    const bool passes = node.step->decode().pass_arrays() && node.inputs[0] < graph_->input_count &&
                        slot.tensor.desc.rank() != 1;
    return passes ? nullptr : &slot;
  }
  if (node.op->reads == Operator::Reads::kSizes && node.inputs.size() > 1) {
    return &slots_[node.inputs[1]];
  }
  return nullptr;
}

const Tensor* Planner::SentTo(const Graph::Node& node, const Slot& input) {
  const bool reads =
      node.op->reads == Operator::Reads::kSizes || node.op->reads == Operator::Reads::kNumbers;
  return reads && IsDenseOnHost(input.tensor) && input.tensor.desc.elements() <= kMostSentElements
             ? &input.tensor
             : nullptr;
}

bool Planner::CanPlan(size_t step) {
  const Slot* read = SlotReadBy(step);
  return (read == nullptr || IsDenseOnHost(read->tensor)) &&
         std::ranges::none_of(steps_.InputsOf(step),
                              [&](int input) { return slots_[input].open_ended; });
}

Status Planner::PlanNext(PlanBuilder* builder) {
  const Graph::Node& node = graph_->nodes[next_node_];
  if (node.tiled_by) return OkStatus();
  if (!node.tiled.empty() && steps_.Runs(next_node_)) {
    RETURN_IF_ERROR(PlanTiled(next_node_, builder));
  }
  return PlanNumbered(next_node_, builder);
}

Status Planner::PlanNumbered(size_t step, PlanBuilder* builder) {
  const std::string& op_name = graph_->nodes[step].op_name;
  if (builder != nullptr) builder->BeginStep(static_cast<int>(step), op_name);
  return AtStep(static_cast<int>(step), op_name, PlanStep(step, builder));
}

Status Planner::PlanStep(size_t step, PlanBuilder* builder) {
  if (steps_.InputsOf(step).empty()) return OkStatus();
  const Graph::Node& node = graph_->nodes[step];
  Slot& output = slots_[graph_->input_count + step];
  Slot* read = SlotReadBy(step);
  if (read != nullptr) --read->host_uses_left;
  const ImageFile* file = nullptr;
  if (const auto opened = files_.find(step); opened != files_.end()) {
    RETURN_IF_ERROR(opened->second.status());
    if (*opened->second) file = &**opened->second;
  }
  Operands operands;
  auto& [arguments, inputs, entries] = operands;
  for (const int input : ValuesReadBy(step)) {
    Slot& slot = slots_[input];
    const bool sizes = &slot == read && node.op->reads == Operator::Reads::kSizes;
    arguments.push_back({slot.tensor.desc, sizes ? &slot.tensor : nullptr, file});
    entries.push_back(slot.entry);
    if (builder == nullptr || ReadsOnlyShape(step)) {
      inputs.emplace_back(slot.tensor.desc, View{});
      continue;
    }
    inputs.push_back(ValueOf(slot, *builder));
    inputs.back().set_sent(SentTo(node, slot));
    inputs.back().set_file(file);
    // Letting go of a view shows that nothing else will read its buffer.
    if (--slot.uses_left == 0 && !slot.returned && !slot.kept) slot.value.reset();
  }
  RETURN_IF_ERROR(Apply(step, operands, builder));
  output.tensor.desc = arguments[0].desc;
  output.entry = entries[0];
  Value value = std::move(inputs[0]);
  inputs.clear();
  output.open_ended = node.op->open_ended;
  if (builder == nullptr) return OkStatus();
  if (output.returned || output.kept) {
    value.Whole(*builder);
  } else if (output.uses_left > 1) {
    value.Strided(*builder);  // Or each reader would compute it again.
  }
  output.value = std::move(value);
  RETURN_IF_ERROR(builder->ReserveConstants(0));  // A producer cannot report that it is over.
  return CheckWork(*builder);
}

void Planner::Export(Slot& slot, bool on_host, bool held, PlanBuilder& builder) {
  const View& view = ValueOf(slot, builder).Whole(builder);
  slot.result = *view.buffer;
  if (slot.open_ended) return;  // It is made on the host; a later plan uploads it if need be.
  builder.BufferOf(view).wanted_on_host |= on_host;
  builder.BufferOf(view).wanted_held |= held;
}

const Tensor* Planner::FileToOpen(size_t step) const {
  const Graph::Node& node = graph_->nodes[step];
  if (node.op->reads != Operator::Reads::kFile || !steps_.Runs(step) || files_.contains(step)) {
    return nullptr;
  }
  const Tensor& input = slots_[node.inputs[0]].tensor;
  return IsDenseOnHost(input) ? &input : nullptr;
}

int64_t Planner::BytesToOpenFiles() const {
  int64_t most = 0;
  for (size_t step = next_node_; step < graph_->nodes.size(); ++step) {
    const Tensor* input = FileToOpen(step);
    if (input != nullptr) most = std::max(most, graph_->nodes[step].op->bytes_to_open(*input));
  }
  return most;
}

void Planner::OpenFiles() {
  for (size_t step = next_node_; step < graph_->nodes.size(); ++step) {
    const Tensor* input = FileToOpen(step);
    if (input == nullptr) continue;
    const Graph::Node& node = graph_->nodes[step];
    const auto& opened = files_[step] = node.op->open(steps_.Filled(step), *input, limits_);
    if (opened.ok() && *opened) Choose(step, (*opened)->effort);
  }
}

StatusOr<Plan> Planner::Next(const DeviceTraits& traits) {
  RETURN_IF_ERROR(steps_.status());
  OpenFiles();
  if (!MayAttempt()) return Build(traits);
  checkpoint_ = {slots_, next_node_, totals_, placements_.size(), trail_};
  StatusOr<Plan> plan = Build(traits);
  if (plan.ok() && (plan->attempts.empty() || HasRoomToSpare(*plan))) return plan;
  // The device's way needs more memory, and must not be why a request is refused.
  FallBack();
  return Build(traits);
}

StatusOr<Recording> Planner::RecordSteps(const DeviceTraits& traits) {
  std::optional<std::string> key = DraftKey();
  if (const auto draft = key ? FindDraft(*key) : nullptr) return Adopt(*draft);

  PlanBuilder builder(traits, limits_, {.reserved_bytes = totals_.constant_bytes});
  for (; next_node_ < graph_->nodes.size() && CanPlan(next_node_); ++next_node_) {
    RETURN_IF_ERROR(PlanNext(&builder));
  }
  RETURN_IF_ERROR(CheckResponseSize());

  for (size_t i = 0; i < graph_->input_count + next_node_; ++i) {
    const auto step = static_cast<int64_t>(i) - graph_->input_count;
    if (step >= 0 && graph_->nodes[step].tiled_by >= next_node_) continue;
    Slot& slot = slots_[i];
    const bool is_new = !slot.tensor.host && slot.tensor.held == nullptr;
    const bool on_host = (slot.returned || slot.host_uses_left > 0) && !IsDenseOnHost(slot.tensor);
    const bool held = (slot.kept && (slot.tensor.held == nullptr || slot.tensor.lent)) ||
                      (is_new && slot.uses_left > slot.host_uses_left);
    if (on_host || held) Export(slot, on_host, held, builder);
    slot.value.reset();
  }
  RETURN_IF_ERROR(builder.ReserveConstants(0));
  RETURN_IF_ERROR(CheckWork(builder));
  if (key) SaveDraft(*std::move(key), builder.recording());
  return std::move(builder.recording());
}

Status Planner::RecordDecodes(PlanBuilder& builder) {
  for (const Recording::PendingDecode& decode : builder.recording().decodes) {
    RETURN_IF_ERROR(CountCodecBytes(builder.recording().plan.buffers[decode.pixels], decode.step));
  }
  while (!builder.recording().decodes.empty()) {
    const int step = builder.recording().decodes.back().step;
    const std::string& op_name = graph_->nodes[step].op_name;
    const ImageFile& file = **files_.at(step);
    builder.BeginStep(step, op_name);
    builder.set_choice(ChoiceAt(step));
    builder.RecordLastDecode(
        [&](const DecodeTarget& target) { file.record(builder, file, target); });
    RETURN_IF_ERROR(AtStep(step, op_name, CheckWork(builder)));
  }
  return OkStatus();
}

StatusOr<Plan> Planner::Build(const DeviceTraits& traits) {
  ASSIGN_OR_RETURN(Recording steps, RecordSteps(traits));
  PlanBuilder builder(traits, limits_, std::move(steps));
  RETURN_IF_ERROR(RecordDecodes(builder));
  Recording& recording = builder.recording();
  totals_.constant_bytes = recording.reserved_bytes;
  totals_.work = SaturatingAdd(totals_.work, recording.work);
  placements_.insert(placements_.end(), recording.placements.begin(), recording.placements.end());
  Plan plan = std::move(recording.plan);
  RETURN_IF_ERROR(CheckPlan(plan));
  PlaceBuffers(plan);
  return plan;
}

Status Planner::Collect(const Plan& plan) {
  if (AnyAttemptFailed(plan)) {
    FallBack();
    return OkStatus();
  }
  checkpoint_.reset();
  started_ = true;
  for (const auto& [source, result, key] : plan.derivations) {
    if (const auto& held = plan.buffers[result].held) plan.buffers[source].derived->Add(key, held);
  }
  for (Slot& slot : slots_) {
    if (slot.result >= 0) {
      const BufferId result = std::exchange(slot.result, -1);
      const Buffer& buffer = plan.buffers[result];
      slot.tensor.strides.clear();
      slot.tensor.lent.reset();
      slot.tensor.held = buffer.held;
      if (slot.open_ended) {
        ASSIGN_OR_RETURN(slot.tensor.host, OpenEndedBytes(result, plan));
        slot.tensor.desc.shape = {slot.tensor.host->size()};
      } else if (buffer.wanted_on_host) {
        slot.tensor.host = buffer.host;
      }
    }
    slot.open_ended = false;
    if (slot.uses_left == 0 && !slot.returned && !slot.kept) {
      slot.tensor.host.reset();
      slot.tensor.held.reset();
    }
  }
  return CheckResponseSize();
}

Status Planner::CheckWork(const PlanBuilder& builder) const {
  const int64_t work = SaturatingAdd(totals_.work, builder.work());
  if (limits_.max_work == 0 || work <= limits_.max_work) return OkStatus();
  return OverLimit("the request's work so far comes to ", work, ", over max-work (",
                   limits_.max_work, "); split it, or make it smaller");
}

Status Planner::CountCodecBytes(const Buffer& image, int step) {
  totals_.codec_bytes = SaturatingAdd(totals_.codec_bytes, image.bytes);
  if (totals_.codec_bytes <= limits_.max_tensor_bytes) return OkStatus();
  return AtStep(step, graph_->nodes[step].op_name,
                OverLimit("the images that the request decodes and encodes are together over "
                          "max-tensor-bytes (",
                          limits_.max_tensor_bytes, ")"));
}

Status Planner::CheckPlan(const Plan& plan) {
  for (const Buffer& buffer : plan.buffers) {
    if (buffer.step < 0 || buffer.bytes <= limits_.max_tensor_bytes) continue;
    return AtStep(buffer.step, graph_->nodes[buffer.step].op_name,
                  OverLimit("an intermediate of ", buffer.bytes,
                            " bytes is over max-tensor-bytes (", limits_.max_tensor_bytes, ")"));
  }
  for (const HostStage& stage : plan.after) {
    RETURN_IF_ERROR(CountCodecBytes(plan.buffers[stage.input], stage.step));
  }
  for (const Launch& launch : plan.launches) {
    if (std::ranges::any_of(launch.rows, [](const Row& row) { return row.groups > INT32_MAX; })) {
      return OverLimit(launch.kernel.name, " would need over 2^31 work-groups; split the request");
    }
  }
  return OkStatus();
}

Status Planner::CheckResponseSize() const {
  // An output's placement names its inputs.
  int64_t input_names = 0;
  for (const std::string& name : graph_->input_names) input_names += std::ssize(name);
  int64_t bytes = 0;
  for (const Graph::Output& output : graph_->outputs) {
    bytes = SaturatingAdd(bytes, std::ssize(output.name) + 2 * input_names);
    if (!output.keep && !output.shared) bytes = SaturatingAdd(bytes, tensor(output).desc.bytes());
  }
  if (bytes <= limits_.max_response_bytes) return OkStatus();
  return OverLimit("outputs: ", bytes, " bytes are over max-response-bytes (",
                   limits_.max_response_bytes, "); keep them and use Download");
}

}  // namespace pixmill
