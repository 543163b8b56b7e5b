#include "server/engine/split_graph.h"

#include <algorithm>

#include "server/plan/mixing.h"

namespace pixmill {
namespace {

// What a tensor depends on. Each takes in those before it.
enum class Reach { kCommon, kItem, kBatch };

std::vector<Reach> ReachOfTensors(const Graph& graph, int common_inputs) {
  std::vector<Reach> reach(common_inputs, Reach::kCommon);
  reach.resize(graph.input_count, Reach::kItem);
  for (const Graph::Node& node : graph.nodes) {
    // Only the items' graph is traced, so a mask follows its image there.
    Reach own = node.IsRandom() || node.op->follow != nullptr ? Reach::kItem : Reach::kCommon;
    for (const int input : node.inputs) own = std::max(own, reach[input]);
    reach.push_back(MixesRows(*node.step) ? Reach::kBatch : own);
  }
  return reach;
}

// Leaves out the steps whose tensors are not `wanted`.
void KeepOnly(const std::vector<bool>& wanted, Graph& graph) {
  static constexpr Operator kAbsent;
  for (size_t step = 0; step < graph.nodes.size(); ++step) {
    if (wanted[graph.input_count + step]) continue;
    graph.nodes[step] = {.step = &v1::Step::default_instance(), .op = &kAbsent};
  }
  std::erase_if(graph.pads_to_largest,
                [&](size_t step) { return !wanted[graph.input_count + step]; });
  graph.FindRandomSteps();
  graph.FindTiledSteps();
}

// Adds the tensors that lead to those that are `wanted`, except by way of an item's own.
void AddSources(const Graph& graph, const std::vector<Reach>& reach, std::vector<bool>& wanted) {
  for (size_t step = graph.nodes.size(); step-- > 0;) {
    if (!wanted[graph.input_count + step]) continue;
    for (const int input : graph.nodes[step].inputs) {
      if (reach[input] != Reach::kItem) wanted[input] = true;
    }
  }
}

Status CheckOnStacks(const Graph& graph, const Graph::Node& node) {
  const auto is_file = [&](int tensor) {
    return tensor >= graph.input_count && graph.nodes[tensor - graph.input_count].op->open_ended;
  };
  if (node.op->open_ended || std::ranges::any_of(node.inputs, is_file)) {
    return BadRequest("from mix_up or cut_mix on, steps take the whole batch, so they cannot make ",
                      "or read a file for each item");
  }
  if (node.joined) {
    return BadRequest("from mix_up or cut_mix on, steps take the stacked rows of the batch, so ",
                      "they cannot be joined by join_rows");
  }
  if (node.op->follow != nullptr) {
    return BadRequest("inputs: a mask cannot follow an image through mix_up or cut_mix");
  }
  if (std::ranges::any_of(node.step->parameters(), &v1::Parameter::has_per_item)) {
    return BadRequest("parameters: from mix_up or cut_mix on, steps take the whole batch, so ",
                      "none can be per_item");
  }
  return OkStatus();
}

}  // namespace

void MatchPlacements(const SplitGraph& split, v1::Report& report) {
  if (report.outputs().empty()) return;
  google::protobuf::RepeatedPtrField<v1::Transform> own;
  own.Swap(report.mutable_outputs());
  auto next_own = own.begin();
  auto next_mixed = split.whole_batch.outputs.begin();
  for (const bool is_mixed : split.is_mixed) {
    v1::Transform& transform = *report.add_outputs();
    if (is_mixed) {
      transform.set_step(next_mixed++->tensor - split.whole_batch.input_count);
      transform.set_refusal("the output mixes the batch's rows");
    } else {
      transform = std::move(*next_own++);
    }
  }
}

StatusOr<SplitGraph> SplitAtMixing(const Graph& graph, int common_inputs) {
  const std::vector<Reach> reach = ReachOfTensors(graph, common_inputs);
  std::vector<bool> in_items(reach.size());
  std::vector<bool> in_batch(reach.size());
  for (const Graph::Output& output : graph.outputs) {
    (reach[output.tensor] == Reach::kBatch ? in_batch : in_items)[output.tensor] = true;
  }
  AddSources(graph, reach, in_batch);
  std::vector<int> stacked;
  for (int step = 0; step < std::ssize(graph.nodes); ++step) {
    const int tensor = graph.input_count + step;
    if (reach[tensor] == Reach::kItem) in_items[tensor] = true;
    if (reach[tensor] != Reach::kBatch || !in_batch[tensor]) continue;
    const Graph::Node& node = graph.nodes[step];
    RETURN_IF_ERROR(AtStep(step, node.op_name, CheckOnStacks(graph, node)));
    for (const int input : node.inputs) {
      if (reach[input] == Reach::kItem && std::ranges::count(stacked, input) == 0) {
        stacked.push_back(input);
      }
    }
  }

  SplitGraph split{graph, graph};
  Graph& items = split.each_item;
  Graph& batch = split.whole_batch;
  items.outputs.clear();
  batch.outputs.clear();
  batch.is_traced = false;
  for (const Graph::Output& output : graph.outputs) {
    split.is_mixed.push_back(reach[output.tensor] == Reach::kBatch);
    (split.is_mixed.back() ? batch : items).outputs.push_back(output);
  }
  for (const int tensor : stacked) items.outputs.push_back({.tensor = tensor, .keep = true});
  AddSources(graph, reach, in_items);
  KeepOnly(in_items, items);
  KeepOnly(in_batch, batch);

  batch.input_count = common_inputs + static_cast<int>(stacked.size());
  const auto renumber = [&](int& tensor) {
    if (reach[tensor] == Reach::kItem) {
      tensor =
          common_inputs + static_cast<int>(std::ranges::find(stacked, tensor) - stacked.begin());
    } else if (tensor >= graph.input_count) {
      tensor += batch.input_count - graph.input_count;
    }
  };
  for (Graph::Node& node : batch.nodes) std::ranges::for_each(node.inputs, renumber);
  for (Graph::Output& output : batch.outputs) renumber(output.tensor);
  return split;
}

}  // namespace pixmill
