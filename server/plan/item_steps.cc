#include "server/plan/item_steps.h"

namespace pixmill {

ItemSteps::ItemSteps(const Graph& graph, const DrawKey& key) : graph_(&graph), key_(key) {
  if (!graph.is_random) return;
  drawn_.resize(graph.nodes.size());
  const auto set_needed = [&](int tensor, bool needed) {
    if (tensor >= graph.input_count) drawn_[tensor - graph.input_count].needed = needed;
  };
  // A step that nothing reads is still checked, as in any graph.
  for (Drawn& each : drawn_) each.needed = true;
  for (const Graph::Node& node : graph.nodes) {
    for (const int input : node.inputs) set_needed(input, false);
  }
  for (const Graph::Output& output : graph.outputs) set_needed(output.tensor, true);
  for (size_t step = drawn_.size(); step-- > 0;) {
    if (!drawn_[step].needed) continue;
    if (const Status status = Decide(step); !status.ok()) {
      status_ = AtStep(static_cast<int>(step), graph.nodes[step].op_name, status);
    }
    for (const int input : InputsOf(step)) set_needed(input, true);
  }
}

Status ItemSteps::Decide(size_t step) {
  const Graph::Node& node = graph_->nodes[step];
  Drawn& drawn = drawn_[step];
  if (node.step->has_probability() &&
      !Dice(key_, node.drawing_index, Dice::kWhetherItRuns).Chance(node.step->probability())) {
    return OkStatus();
  }
  if (node.varying != nullptr) {
    ASSIGN_OR_RETURN(drawn.filled, node.varying->For(key_, node.drawing_index));
  }
  drawn.runs = node.op->choose == nullptr;
  if (drawn.runs) return OkStatus();
  Dice dice(key_, node.drawing_index, Dice::kOwnChoices);
  ASSIGN_OR_RETURN(drawn.passed,
                   node.op->choose(Filled(step), static_cast<int>(node.inputs.size()), dice));
  return OkStatus();
}

std::span<const int> ItemSteps::InputsOf(size_t step) const {
  const std::span<const int> all = graph_->nodes[step].inputs;
  return Runs(step) ? all : all.subspan(drawn_[step].passed, drawn_[step].needed ? 1 : 0);
}

const v1::Step& ItemSteps::Filled(size_t step) const {
  return !drawn_.empty() && drawn_[step].filled ? *drawn_[step].filled : *graph_->nodes[step].step;
}

std::span<const v1::Step> ItemSteps::Chain(size_t step) const {
  if (!drawn_.empty() && drawn_[step].chain) return *drawn_[step].chain;
  return {&Filled(step), Runs(step) ? 1U : 0U};
}

StatusOr<std::span<const v1::Step>> ItemSteps::Draw(size_t step, std::span<const Argument> inputs) {
  const Graph::Node& node = graph_->nodes[step];
  if (node.op->draw != nullptr && Runs(step) && !drawn_[step].chain) {
    Dice dice(key_, node.drawing_index, Dice::kOwnChoices);
    ASSIGN_OR_RETURN(drawn_[step].chain, node.op->draw(Filled(step), inputs, dice));
  }
  return Chain(step);
}

void ItemSteps::Describe(google::protobuf::RepeatedPtrField<v1::DrawnStep>& draws) const {
  for (size_t step = 0; step < drawn_.size(); ++step) {
    const Graph::Node& node = graph_->nodes[step];
    if (!node.IsRandom() || !drawn_[step].needed) continue;
    v1::DrawnStep& message = *draws.Add();
    message.set_step(static_cast<int>(step));
    if (node.op->choose != nullptr) message.set_chosen(drawn_[step].passed);
    for (const v1::Step& constant : Chain(step)) {
      v1::Step& ran = *message.add_ran() = constant;
      ran.clear_inputs();
      ran.clear_name();
      ran.clear_probability();
      if (graph_->operators->at(ran.op_case()).images != 0) ran.set_layout(node.step->layout());
    }
  }
}

}  // namespace pixmill
