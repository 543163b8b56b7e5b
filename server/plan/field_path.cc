#include "server/plan/field_path.h"

#include <cmath>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"

namespace pixmill {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;

bool IsReal(const FieldDescriptor& field) {
  return field.cpp_type() == FieldDescriptor::CPPTYPE_FLOAT ||
         field.cpp_type() == FieldDescriptor::CPPTYPE_DOUBLE;
}

}  // namespace

bool IsWhole(const FieldPath& path) {
  const FieldDescriptor& field = *path.back().field;
  return field.cpp_type() == FieldDescriptor::CPPTYPE_INT32 ||
         field.cpp_type() == FieldDescriptor::CPPTYPE_INT64 ||
         field.cpp_type() == FieldDescriptor::CPPTYPE_BOOL;
}

StatusOr<FieldPath> FindField(const v1::Step& step, const char* list, const std::string& name) {
  const auto refuse = [&](const char* why) { return BadRequest(list, ": ", Quote(name), why); };
  FieldPath path = {{v1::Step::descriptor()->FindFieldByNumber(step.op_case())}};
  const Message* owner = &step;
  for (absl::string_view part : absl::StrSplit(name, '.')) {
    const FieldDescriptor& outer = *path.back().field;
    if (outer.message_type() == nullptr || outer.is_repeated()) return refuse(" is not a field");
    owner = &owner->GetReflection()->GetMessage(*owner, &outer);
    const size_t bracket = part.find('[');
    FieldHop hop{outer.message_type()->FindFieldByName(std::string(part.substr(0, bracket)))};
    if (hop.field == nullptr) return refuse(" is not a field");
    if (hop.field->is_repeated() != (bracket != absl::string_view::npos)) {
      return refuse(hop.field->is_repeated() ? " is a list; name one entry, as in [0]"
                                             : " is not a list");
    }
    if (hop.field->is_repeated()) {
      part.remove_prefix(bracket + 1);
      if (!absl::ConsumeSuffix(&part, "]") || !absl::SimpleAtoi(part, &hop.index) ||
          hop.index < 0 || hop.index >= owner->GetReflection()->FieldSize(*owner, hop.field)) {
        return refuse(" is not an entry that the list has");
      }
    }
    path.push_back(hop);
  }
  if (IsReal(*path.back().field) || IsWhole(path)) return path;
  return refuse(" is not a number");
}

Status SetField(v1::Step& step, const FieldPath& path, double value) {
  using google::protobuf::Reflection;
  Message* owner = &step;
  for (size_t i = 0; i + 1 < path.size(); ++i) {
    owner = owner->GetReflection()->MutableMessage(owner, path[i].field);
  }
  const FieldHop& last = path.back();
  const auto put = [&]<typename T>(T /*type*/, auto set, auto set_entry) {
    constexpr bool kIsNumber = !std::is_same_v<T, bool>;
    if (kIsNumber && !(std::abs(value) < static_cast<double>(std::numeric_limits<T>::max()))) {
      return BadRequest(value, " does not fit the field");
    }
    if (last.index < 0) {
      (owner->GetReflection()->*set)(owner, last.field, static_cast<T>(value));
    } else {
      (owner->GetReflection()->*set_entry)(owner, last.field, last.index, static_cast<T>(value));
    }
    return OkStatus();
  };
  if (IsWhole(path)) value = std::nearbyint(value);
  switch (last.field->cpp_type()) {
    case FieldDescriptor::CPPTYPE_BOOL:
      return put(bool{}, &Reflection::SetBool, &Reflection::SetRepeatedBool);
    case FieldDescriptor::CPPTYPE_INT32:
      return put(int32_t{}, &Reflection::SetInt32, &Reflection::SetRepeatedInt32);
    case FieldDescriptor::CPPTYPE_INT64:
      return put(int64_t{}, &Reflection::SetInt64, &Reflection::SetRepeatedInt64);
    case FieldDescriptor::CPPTYPE_FLOAT:
      return put(float{}, &Reflection::SetFloat, &Reflection::SetRepeatedFloat);
    default:
      return put(double{}, &Reflection::SetDouble, &Reflection::SetRepeatedDouble);
  }
}

}  // namespace pixmill
