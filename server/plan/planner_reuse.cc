// The part of Planner that takes a first plan from a PlanCache, and adds one to it.
#include <algorithm>

#include "server/plan/derived.h"
#include "server/plan/plan_cache.h"
#include "server/plan/source_files.h"

namespace pixmill {
namespace {

template <typename Number>
void Append(Number number, std::string& key) {
  key.append(reinterpret_cast<const char*>(&number), sizeof(number));
}

void AppendShape(const Shape& shape, std::string& key) {
  Append(static_cast<uint8_t>(shape.size()), key);
  for (const int64_t size : shape) Append(size, key);
}

void AppendDesc(const TensorDesc& desc, std::string& key) {
  Append(desc.dtype, key);
  AppendShape(desc.shape, key);
  // A scale is never 0.
  const Quantization quantization = desc.quantization.value_or(Quantization{.scale = 0});
  Append(quantization.scale, key);
  Append(quantization.zero_point, key);
}

}  // namespace

// All that the steps' Infer and Lower functions can learn of the inputs.
std::optional<std::string> Planner::DraftKey() const {
  // Drawn values hardly ever come again, and would push out the plans that do.
  if (cache_ == nullptr || started_ || graph_->is_random) return std::nullopt;
  // Such a plan holds its own file's metadata.
  if (ReadsSourceFiles(*graph_)) return std::nullopt;
  std::string key = cache_key_;
  Append(graph_->is_traced, key);
  Append(largest_.size(), key);
  for (const int64_t size : largest_) Append(size, key);
  std::vector<int> decoding_uses(graph_->input_count);
  for (const Graph::Output& output : graph_->outputs) {
    Append(static_cast<uint8_t>(output.keep + 2 * output.shared), key);
  }
  for (size_t step = 0; step < graph_->nodes.size(); ++step) {
    const Graph::Node& node = graph_->nodes[step];
    const auto opened = files_.find(step);
    if (opened != files_.end() && !opened->second.ok()) return std::nullopt;
    const bool has_file = opened != files_.end() && opened->second->has_value();
    Append(has_file, key);
    if (has_file) {
      const ImageFile& file = **opened->second;
      AppendDesc(file.image, key);
      Append(file.orientation, key);
      Append(file.has_windows, key);
      Append(ChoiceAt(step).way, key);
      ++decoding_uses[node.inputs[0]];
    }
    if (ReadsOnlyShape(step)) AppendShape(slots_[node.inputs[0]].tensor.desc.shape, key);
    for (const int input : node.inputs) {
      const Tensor* sent = SentTo(node, slots_[input]);
      Append(sent != nullptr ? sent->host->size() : -1, key);
      if (sent == nullptr) continue;
      key.append(reinterpret_cast<const char*>(sent->host->data()), sent->host->size());
    }
  }
  for (int i = 0; i < graph_->input_count; ++i) {
    const Tensor& tensor = slots_[i].tensor;
    Append(static_cast<uint8_t>(tensor.host.has_value() + 2 * (tensor.held != nullptr) +
                                4 * (tensor.derived != nullptr)),
           key);
    // The length of a file matters only to its decoder.
    if (decoding_uses[i] > 0 && decoding_uses[i] == slots_[i].uses_left) continue;
    AppendDesc(tensor.desc, key);
    AppendShape(tensor.strides, key);
    if (tensor.host && !tensor.strides.empty()) Append(tensor.host->size(), key);
    Append(tensor.lent.value_or(-1), key);
  }
  return key;
}

bool Planner::HasDerivedTensors(const Draft& draft) const {
  return std::ranges::all_of(draft.recording.reused, [&](const Derivation& derivation) {
    const auto input = std::ranges::find(draft.slots, derivation.source, &Slot::imported);
    return slots_[input - draft.slots.begin()].tensor.derived->Find(derivation.key) != nullptr;
  });
}

std::shared_ptr<const Planner::Draft> Planner::FindDraft(std::string& key) {
  while (std::shared_ptr<const Draft> draft = cache_->Find(key)) {
    const auto other = std::ranges::find_if(draft->choices, [&](const Choice& made) {
      return Choose(made.step, made.offer.effort).way != made.way;
    });
    if (other == draft->choices.end()) return HasDerivedTensors(*draft) ? draft : nullptr;
    Append(other->step, key);
  }
  return nullptr;
}

void Planner::SaveDraft(std::string key, const Recording& recording) const {
  // The next request will find these made, and so have a shorter plan.
  if (!recording.plan.derivations.empty()) return;
  auto draft = std::make_shared<Draft>(Draft{slots_, next_node_, recording, trail_});
  for (size_t step = 0; step < next_node_; ++step) {
    if (graph_->nodes[step].op->effort != nullptr) draft->choices.push_back(ChoiceAt(step));
  }
  Plan& plan = draft->recording.plan;
  const Tensor nothing{};
  for (int i = 0; i < graph_->input_count; ++i) {
    Slot& slot = draft->slots[i];
    slot.tensor = nothing;
    if (slot.imported >= 0) SetContents(plan.buffers[slot.imported], nothing);
  }
  // What is derived from a held tensor belongs to that tensor.
  for (const Derivation& derivation : recording.reused)
    plan.buffers[derivation.result].held.reset();
  cache_->Add(std::move(key), std::move(draft));
}

Recording Planner::Adopt(const Draft& draft) {
  Recording recording = draft.recording;
  for (size_t i = 0; i < slots_.size(); ++i) {
    Slot& slot = slots_[i];
    if (std::cmp_greater_equal(i, graph_->input_count)) {
      slot = draft.slots[i];
      continue;
    }
    Tensor own = std::move(slot.tensor);
    slot = draft.slots[i];
    slot.tensor = std::move(own);
    if (slot.imported >= 0) SetContents(recording.plan.buffers[slot.imported], slot.tensor);
  }
  std::vector<Buffer>& buffers = recording.plan.buffers;
  for (const auto& [source, result, key] : recording.reused) {
    buffers[result].held = buffers[source].derived->Find(key);
  }
  next_node_ = draft.next_node;
  trail_ = draft.trail;
  return recording;
}

}  // namespace pixmill
