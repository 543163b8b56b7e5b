// Gives a step's parameters their values for one item, so that operators see only constants.
#pragma once

#include <memory>
#include <vector>

#include "server/plan/dice.h"

namespace pixmill {

// A step with parameters that differ from item to item.
class VaryingStep {
 public:
  // Checks every parameter of the step, which must outlive it.
  static StatusOr<std::shared_ptr<const VaryingStep>> Make(const v1::Step& step);

  // Without its parameters. `index` is Graph::Node::drawing_index.
  StatusOr<v1::Step> For(const DrawKey& key, int index) const;

 private:
  // From a message to one of its fields, or with an index to one element of that.
  struct Hop {
    const google::protobuf::FieldDescriptor* field = nullptr;
    int index = -1;
  };
  using Path = std::vector<Hop>;
  struct Source {
    Path path;
    uint64_t stream = 0;
    const v1::Parameter* parameter = nullptr;
  };

  static StatusOr<Path> Find(const v1::Step& step, const std::string& name);
  static Status Set(v1::Step& step, const Path& path, double value);

  std::vector<Source> sources_;
  // Without the parameters, whose lists an item has no need to copy.
  v1::Step bare_;
};

}  // namespace pixmill
