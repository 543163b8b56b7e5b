// A request's steps with their names resolved and their wiring checked.
#pragma once

#include <string>
#include <vector>

#include "pixmill/v1/service.pb.h"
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
    // Null if the step is the same for every item.
    std::shared_ptr<const VaryingStep> varying;
  };
  struct Output {
    int tensor = 0;
    std::string name;
    bool keep = false;
    bool shared = false;
  };

  int input_count = 0;
  std::vector<Node> nodes;
  std::vector<Output> outputs;
};

// The graph points into `request` and `operators`.
StatusOr<Graph> ResolveGraph(const v1::RunRequest& request,
                             const std::vector<std::string>& input_names,
                             const Operators& operators, const Limits& limits);

}  // namespace pixmill
