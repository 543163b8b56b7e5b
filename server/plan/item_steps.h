// A graph as one item takes it: which steps run, and with which numbers.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "server/plan/graph.h"

namespace pixmill {

class ItemSteps {
 public:
  // `graph` must outlive it.
  ItemSteps(const Graph& graph, const DrawKey& key);

  // Not OK if some step has no values for this item.
  const Status& status() const { return status_; }

  // The tensors that the step reads. One that is skipped, or chooses, reads only the tensor that it
  // passes on. One that only leads to what is not read itself reads none.
  std::span<const int> InputsOf(size_t step) const;
  // False for all those.
  bool Runs(size_t step) const { return drawn_.empty() || drawn_[step].runs; }

  // The step with its parameters' values.
  const v1::Step& Filled(size_t step) const;
  // The constant steps that run in the step's place, as Operator::draw gives them. They last as
  // long as this, since operators keep references to them.
  StatusOr<std::span<const v1::Step>> Draw(size_t step, std::span<const Argument> inputs);

  void Describe(google::protobuf::RepeatedPtrField<v1::DrawnStep>& draws) const;

 private:
  struct Drawn {
    bool needed = false;
    bool runs = false;
    // Which of its inputs a step that does not run passes on.
    int passed = 0;
    // If it has parameters.
    std::optional<v1::Step> filled;
    // If its operator draws.
    std::optional<std::vector<v1::Step>> chain;
  };

  Status Decide(size_t step);
  std::span<const v1::Step> Chain(size_t step) const;

  const Graph* graph_;
  DrawKey key_;
  Status status_;
  // Empty for a graph that is the same for every item.
  std::vector<Drawn> drawn_;
};

}  // namespace pixmill
