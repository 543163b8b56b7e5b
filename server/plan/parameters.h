// Gives a step's parameters their values for one item, so that operators see only constants.
#pragma once

#include <memory>
#include <vector>

#include "server/plan/dice.h"
#include "server/plan/field_path.h"

namespace pixmill {

// A step with parameters that differ from item to item.
class VaryingStep {
 public:
  // Checks every parameter of the step, which must outlive it.
  static StatusOr<std::shared_ptr<const VaryingStep>> Make(const v1::Step& step);

  // Without its parameters. `index` is Graph::Node::drawing_index.
  StatusOr<v1::Step> For(const DrawKey& key, int index) const;

 private:
  struct Source {
    FieldPath path;
    uint64_t stream = 0;
    const v1::Parameter* parameter = nullptr;
  };

  std::vector<Source> sources_;
  // Without the parameters, whose lists an item has no need to copy.
  v1::Step bare_;
};

}  // namespace pixmill
