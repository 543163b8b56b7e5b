// The part of Graph that finds the steps of each InTiles.
#include <algorithm>

#include "server/plan/graph.h"
#include "server/plan/mixing.h"
#include "server/plan/padding.h"

namespace pixmill {
namespace {

bool CanRunOnTiles(const Graph::Node& node) {
  const Operator& op = *node.op;
  const bool reads_host = op.reads == Operator::Reads::kFile ||
                          (op.reads == Operator::Reads::kSizes && node.inputs.size() > 1);
  return !node.IsRandom() && !reads_host && !op.open_ended && op.follow == nullptr &&
         !MixesRows(*node.step) && !PadToOf(*node.step).largest() && !node.tiled_by;
}

// The steps on any way from the step's second input to its first.
std::vector<size_t> StepsBetween(const Graph& graph, size_t step) {
  const int result = graph.nodes[step].inputs[0];
  const int source = graph.nodes[step].inputs[1];
  const int first = std::max(source + 1, graph.input_count);
  if (result < first) return {};
  const auto inputs_of = [&](int tensor) -> const std::vector<int>& {
    return graph.nodes[tensor - graph.input_count].inputs;
  };
  std::vector<bool> from_source(result + 1);
  from_source[source] = true;
  for (int tensor = first; tensor <= result; ++tensor) {
    from_source[tensor] =
        std::ranges::any_of(inputs_of(tensor), [&](int input) { return bool{from_source[input]}; });
  }
  std::vector<bool> to_result(result + 1);
  to_result[result] = true;
  std::vector<size_t> steps;
  for (int tensor = result; tensor >= first; --tensor) {
    if (!to_result[tensor] || !from_source[tensor]) continue;
    steps.push_back(tensor - graph.input_count);
    for (const int input : inputs_of(tensor)) to_result[input] = true;
  }
  std::ranges::reverse(steps);
  return steps;
}

}  // namespace

void Graph::FindTiledSteps() {
  if (std::ranges::none_of(nodes, [](const Node& node) { return node.step->has_in_tiles(); })) {
    for (Node& node : nodes) node.tiled_by.reset();
    return;
  }
  std::vector<int> readers(input_count + nodes.size());
  for (Node& node : nodes) {
    node.tiled.clear();
    node.tiled_by.reset();
    for (const int input : node.inputs) ++readers[input];
  }
  for (const Output& output : outputs) ++readers[output.tensor];
  // From the last, since an InTiles among another's steps only passes its input on.
  for (size_t step = nodes.size(); step-- > 0;) {
    if (!nodes[step].step->has_in_tiles() || nodes[step].tiled_by || nodes[step].IsRandom())
      continue;
    std::vector<size_t> steps = StepsBetween(*this, step);
    std::vector<int> others = readers;
    --others[nodes[step].inputs[0]];
    for (const size_t each : steps) {
      for (const int input : nodes[each].inputs) --others[input];
    }
    if (!std::ranges::all_of(steps, [&](size_t each) {
          return others[input_count + each] == 0 && CanRunOnTiles(nodes[each]);
        })) {
      continue;
    }
    for (const size_t each : steps) nodes[each].tiled_by = step;
    nodes[step].tiled = std::move(steps);
  }
}

}  // namespace pixmill
