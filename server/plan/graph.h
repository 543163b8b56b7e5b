// A request's steps with their names resolved and their wiring checked.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "pixmill/v1/service.pb.h"
#include "server/plan/formulas.h"
#include "server/plan/operator.h"
#include "server/plan/parameters.h"

namespace pixmill {

// Tensors are numbered: the request's inputs first, then one for each step.
struct Graph {
  struct Node {
    const v1::Step* step = nullptr;
    const Operator* op = nullptr;
    std::string op_name;
    std::vector<int> inputs;
    // Null if the step has no parameters.
    std::shared_ptr<const VaryingStep> varying;
    // What tells its draws from those of other steps.
    int drawing_index = 0;
    // Whether it is a JoinRows, or its tensor comes from one.
    bool joined = false;
    // Null if the step has none.
    std::shared_ptr<const Formulas> formulas;
    // For an InTiles: the steps that it may run on tiles, in order. Those wait until it is planned.
    std::vector<size_t> tiled;
    // For each of those, that InTiles.
    std::optional<size_t> tiled_by;

    // Whether it may differ from item to item.
    bool IsRandom() const {
      return varying != nullptr || step->has_probability() || op->draw != nullptr ||
             op->choose != nullptr;
    }
  };
  struct Output {
    int tensor = 0;
    std::string name;
    bool keep = false;
    bool shared = false;
    bool joined = false;
  };

  // Sets `is_random` and `random_kind` from the nodes.
  void FindRandomSteps();
  // Sets each node's `tiled` and `tiled_by` from the nodes and the outputs.
  void FindTiledSteps();

  const Operators* operators = nullptr;
  int input_count = 0;
  // Whether any step is.
  bool is_random = false;
  // If so, what its plans are batched by, since they have too many sequences of kernels.
  std::string random_kind;
  // Whether the planner keeps a Trail, for placements or for a mask.
  bool is_traced = false;
  // Only if so.
  std::vector<std::string> input_names;
  std::vector<Node> nodes;
  std::vector<Output> outputs;
  // The steps with PadTo's `largest`.
  std::vector<size_t> pads_to_largest;
};

// The graph points into `request` and `operators`.
StatusOr<Graph> ResolveGraph(const v1::RunRequest& request,
                             const std::vector<std::string>& input_names,
                             const Operators& operators, const Limits& limits);

}  // namespace pixmill
