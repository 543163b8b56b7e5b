// A batch's graph, cut where steps begin to mix its rows.
#pragma once

#include <vector>

#include "server/plan/graph.h"

namespace pixmill {

// Both parts keep the steps' numbers: in each, a step of the other reads nothing and so never runs.
struct SplitGraph {
  // Its outputs are those of the request that each item makes alone, and then the tensors to stack,
  // which stay on the device.
  Graph each_item;
  // The steps that mix rows and all that depend on them, as far as they lead to an output. Its
  // inputs are those that the items share, and then the stacks.
  Graph whole_batch;
  // For each of the request's outputs, whether it is one of `whole_batch`.
  std::vector<bool> is_mixed;

  size_t own_outputs() const { return is_mixed.size() - whole_batch.outputs.size(); }
};

// The first `common_inputs` of the graph's inputs are the same for every item.
StatusOr<SplitGraph> SplitAtMixing(const Graph& graph, int common_inputs);

// Turns the placements of `each_item`'s outputs into those of the request's.
void MatchPlacements(const SplitGraph& split, v1::Report& report);

}  // namespace pixmill
