// One of an operator's numbers, found by a name such as "position.x" or "mean[2]".
#pragma once

#include <string>
#include <vector>

#include "pixmill/v1/ops.pb.h"
#include "server/base/status.h"

namespace pixmill {

// From a message to one of its fields, or with an index to one element of that.
struct FieldHop {
  const google::protobuf::FieldDescriptor* field = nullptr;
  int index = -1;
};
using FieldPath = std::vector<FieldHop>;

// `list` is the step's field that has the name, for errors.
StatusOr<FieldPath> FindField(const v1::Step& step, const char* list, const std::string& name);
// Whether it is an integer or a bool.
bool IsWhole(const FieldPath& path);
// A whole field gets the rounded value. Fails if that does not fit.
Status SetField(v1::Step& step, const FieldPath& path, double value);

}  // namespace pixmill
