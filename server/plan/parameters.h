// Gives a step's parameters their values for one item, so that operators see only constants.
#pragma once

#include <memory>
#include <vector>

#include "pixmill/v1/service.pb.h"
#include "server/base/status.h"

namespace pixmill {

// All that an item's parameters depend on, beside the steps.
struct DrawKey {
  uint64_t seed = 0;
  uint64_t epoch = 0;
  uint64_t position = 0;
};

// Whether `draws` suits a call with this many items.
Status CheckDraws(const v1::Draws& draws, int items);
DrawKey DrawKeyOf(const v1::Draws& draws, int item);

// A step with parameters that differ from item to item.
class VaryingStep {
 public:
  // Checks every parameter of the step. Gives null if all are constants. `step` must outlive it.
  static StatusOr<std::shared_ptr<const VaryingStep>> Find(const v1::Step& step, int index);

  StatusOr<v1::Step> For(const DrawKey& key) const;

 private:
  // From a message to one of its fields, or with an index to one element of that.
  struct Hop {
    const google::protobuf::FieldDescriptor* field = nullptr;
    int index = -1;
  };
  using Path = std::vector<Hop>;
  struct Source {
    Path path;
    const v1::Parameter* parameter = nullptr;
  };

  Status Collect(const google::protobuf::Message& message, Path& path);
  static v1::Parameter& At(v1::Step& step, const Path& path);
  static std::string NameOf(const Path& path);

  int index_ = 0;
  std::vector<Source> sources_;
  // Without the sources, whose lists an item has no need to copy.
  v1::Step bare_;
};

}  // namespace pixmill
