#include "server/plan/planner.h"

#include <algorithm>

#include "server/base/checked.h"
#include "server/plan/derived.h"
#include "server/plan/memory.h"
#include "server/plan/wire_tensor.h"

namespace pixmill {
namespace {

bool IsDenseOnHost(const Tensor& tensor) { return tensor.host && tensor.strides.empty(); }

bool DeviceFoundFault(const Plan& plan) {
  return std::ranges::any_of(plan.images, [&](const DecodedImage& image) {
    return image.status >= 0 && std::ranges::any_of(plan.buffers[image.status].host.span(),
                                                    [](uint8_t byte) { return byte != 0; });
  });
}

}  // namespace

Planner::Planner(Graph graph, std::vector<Tensor> inputs, const Limits& limits)
    : graph_(std::move(graph)), limits_(limits), slots_(inputs.size() + graph_.nodes.size()) {
  for (size_t i = 0; i < inputs.size(); ++i) slots_[i].tensor = std::move(inputs[i]);
  for (const Graph::Node& node : graph_.nodes) {
    for (const int input : node.inputs) ++slots_[input].uses_left;
    if (Slot* read = SlotReadBy(node)) ++read->host_uses_left;
  }
  for (const Graph::Output& output : graph_.outputs) {
    (output.keep ? slots_[output.tensor].kept : slots_[output.tensor].returned) = true;
  }
}

bool Planner::done() const {
  return next_node_ == graph_.nodes.size() && std::ranges::none_of(slots_, [](const Slot& slot) {
           return slot.kept && slot.tensor.held == nullptr;
         });
}

bool Planner::sizes_known() const {
  return next_node_ == graph_.nodes.size() && std::ranges::none_of(slots_, &Slot::open_ended);
}

Value& Planner::ValueOf(Slot& slot, PlanBuilder& builder) {
  if (slot.value) return *slot.value;
  return slot.value.emplace(slot.tensor.desc, builder.Import(slot.tensor));
}

Planner::Slot* Planner::SlotReadBy(const Graph::Node& node) {
  if (node.op->reads == Operator::Reads::kFile) return &slots_[node.inputs[0]];
  if (node.op->reads == Operator::Reads::kSizes && node.inputs.size() > 1) {
    return &slots_[node.inputs[1]];
  }
  return nullptr;
}

bool Planner::CanPlan(const Graph::Node& node) {
  const Slot* read = SlotReadBy(node);
  return (read == nullptr || IsDenseOnHost(read->tensor)) &&
         std::ranges::none_of(node.inputs, [&](int input) { return slots_[input].open_ended; });
}

Status Planner::PlanStep(const Graph::Node& node, Slot& output, PlanBuilder& builder) {
  Slot* read = SlotReadBy(node);
  if (read != nullptr) --read->host_uses_left;
  std::vector<Argument> arguments;
  for (const int input : node.inputs) {
    const Slot& slot = slots_[input];
    arguments.push_back({slot.tensor.desc, &slot == read ? &slot.tensor : nullptr});
  }
  ASSIGN_OR_RETURN(output.tensor.desc, node.op->infer(*node.step, arguments, limits_));
  RETURN_IF_ERROR(Within("output", CheckSize(output.tensor.desc, limits_)));

  std::vector<Value> inputs;
  for (const int input : node.inputs) {
    Slot& slot = slots_[input];
    inputs.push_back(ValueOf(slot, builder));
    inputs.back().set_sent(IsDenseOnHost(slot.tensor) ? &slot.tensor : nullptr);
    // Letting go of a view shows that nothing else will read its buffer.
    if (--slot.uses_left == 0 && !slot.returned && !slot.kept) slot.value.reset();
  }
  ASSIGN_OR_RETURN(Value value, node.op->lower(*node.step, inputs, output.tensor.desc, builder));
  inputs.clear();
  output.open_ended = node.op->open_ended;
  if (output.returned || output.kept) {
    value.Whole(builder);
  } else if (output.uses_left > 1) {
    value.Strided(builder);  // Or each reader would compute it again.
  }
  output.value = std::move(value);
  return CheckWork(builder);
}

void Planner::Export(Slot& slot, bool on_host, bool held, PlanBuilder& builder) {
  const View& view = ValueOf(slot, builder).Whole(builder);
  slot.result = *view.buffer;
  if (slot.open_ended) return;  // It is made on the host; a later plan uploads it if need be.
  builder.BufferOf(view).wanted_on_host |= on_host;
  builder.BufferOf(view).wanted_held |= held;
}

StatusOr<Plan> Planner::Next(const DeviceTraits& traits) {
  const auto decodes = [](const Graph::Node& node) {
    return node.op->reads == Operator::Reads::kFile;
  };
  if (!decoder_choice_ || std::ranges::none_of(graph_.nodes, decodes)) {
    return Build(traits, nullptr);
  }
  checkpoint_ = {slots_, next_node_, totals_, placements_.size()};
  bool on_device = false;
  StatusOr<Plan> plan = Build(traits, [&](int64_t effort) {
    const Decoder decoder = decoder_choice_(effort);
    on_device |= decoder == Decoder::kDevice;
    return decoder;
  });
  if (!on_device) checkpoint_.reset();
  if (!on_device || (plan.ok() && HasRoomToSpare(*plan))) return plan;
  // The device's decoder needs more memory, and must not be why a request is refused.
  RewindToDecodeOnHost();
  return Build(traits, nullptr);
}

bool Planner::HasRoomToSpare(const Plan& plan) const {
  const int64_t device = limits_.max_device_bytes > 0 ? limits_.max_device_bytes : kTooLarge;
  return plan.device_bytes <= std::min(device, limits_.max_tensor_bytes) / 2;
}

void Planner::RewindToDecodeOnHost() {
  slots_ = std::move(checkpoint_->slots);
  next_node_ = checkpoint_->next_node;
  totals_ = checkpoint_->totals;
  placements_.resize(checkpoint_->placements);
  checkpoint_.reset();
  decoder_choice_ = nullptr;
}

StatusOr<Plan> Planner::Build(const DeviceTraits& traits, DecoderChoice decoder_choice) {
  PlanBuilder builder(traits, limits_, totals_.constant_bytes, std::move(decoder_choice));
  for (; next_node_ < graph_.nodes.size() && CanPlan(graph_.nodes[next_node_]); ++next_node_) {
    const Graph::Node& node = graph_.nodes[next_node_];
    const int step = static_cast<int>(next_node_);
    builder.BeginStep(step, node.op_name);
    const Status status = PlanStep(node, slots_[graph_.input_count + step], builder);
    if (!status.ok()) return AtStep(step, node.op_name, status);
  }
  RETURN_IF_ERROR(CheckResponseSize());

  totals_.constant_bytes = builder.reserved_bytes();

  for (size_t i = 0; i < graph_.input_count + next_node_; ++i) {
    Slot& slot = slots_[i];
    const bool is_new = !slot.tensor.host && slot.tensor.held == nullptr;
    const bool on_host = (slot.returned || slot.host_uses_left > 0) && !IsDenseOnHost(slot.tensor);
    const bool held = (slot.kept && slot.tensor.held == nullptr) ||
                      (is_new && slot.uses_left > slot.host_uses_left);
    if (on_host || held) Export(slot, on_host, held, builder);
    slot.value.reset();
  }

  RETURN_IF_ERROR(CheckWork(builder));
  totals_.work = SaturatingAdd(totals_.work, builder.work());

  placements_.insert(placements_.end(), builder.placements().begin(), builder.placements().end());
  Plan plan = std::move(builder.plan());
  RETURN_IF_ERROR(CheckPlan(plan));
  PlaceBuffers(plan);
  return plan;
}

Status Planner::Collect(const Plan& plan) {
  if (DeviceFoundFault(plan)) {
    RewindToDecodeOnHost();
    return OkStatus();
  }
  checkpoint_.reset();
  for (const DecodedImage& image : plan.images) ++images_decoded_[static_cast<int>(image.decoder)];
  for (const auto& [source, result, key] : plan.derivations) {
    if (const auto& held = plan.buffers[result].held) plan.buffers[source].derived->Add(key, held);
  }
  for (Slot& slot : slots_) {
    if (slot.result >= 0) {
      const Buffer& buffer = plan.buffers[std::exchange(slot.result, -1)];
      slot.tensor.strides.clear();
      slot.tensor.held = buffer.held;
      if (buffer.wanted_on_host || slot.open_ended) slot.tensor.host = buffer.host;
      if (slot.open_ended) slot.tensor.desc.shape = {buffer.bytes};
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
  return AtStep(step, graph_.nodes[step].op_name,
                OverLimit("the images that the request decodes and encodes are together over "
                          "max-tensor-bytes (",
                          limits_.max_tensor_bytes, ")"));
}

Status Planner::CheckPlan(const Plan& plan) {
  for (const Buffer& buffer : plan.buffers) {
    if (buffer.step < 0 || buffer.bytes <= limits_.max_tensor_bytes) continue;
    return AtStep(buffer.step, graph_.nodes[buffer.step].op_name,
                  OverLimit("an intermediate of ", buffer.bytes,
                            " bytes is over max-tensor-bytes (", limits_.max_tensor_bytes, ")"));
  }
  for (const DecodedImage& image : plan.images) {
    RETURN_IF_ERROR(CountCodecBytes(plan.buffers[image.pixels], plan.buffers[image.pixels].step));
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
  int64_t bytes = 0;
  for (const Graph::Output& output : graph_.outputs) {
    bytes = SaturatingAdd(bytes, std::ssize(output.name));
    if (!output.keep && !output.shared) bytes = SaturatingAdd(bytes, tensor(output).desc.bytes());
  }
  if (bytes <= limits_.max_response_bytes) return OkStatus();
  return OverLimit("outputs: ", bytes, " bytes are over max-response-bytes (",
                   limits_.max_response_bytes, "); keep them and use Download");
}

}  // namespace pixmill
