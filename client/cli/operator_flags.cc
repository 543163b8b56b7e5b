#include "client/cli/operator_flags.h"

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "common/other_names.h"

namespace pixmill::cli {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;

bool TakesDraw(const OperatorFlag& flag) {
  return !flag.field.empty() && (flag.value == "INT" || flag.value == "NUMBER");
}

const FieldDescriptor* FieldOf(const Message& message, absl::string_view dashed) {
  return message.GetDescriptor()->FindFieldByName(absl::StrReplaceAll(dashed, {{"-", "_"}}));
}

Message* Inside(Message* message, const FieldDescriptor* field) {
  return message->GetReflection()->MutableMessage(message, field);
}

std::vector<std::string> Items(const std::string& text) {
  return absl::StrSplit(text, absl::ByAnyChar(", "), absl::SkipEmpty());
}

// Sets the field, or adds to a repeated one. False if the text is no such value.
bool Put(const std::string& text, const FieldDescriptor* field, Message* message) {
  using Reflection = google::protobuf::Reflection;
  const auto put = [&](auto value, auto add, auto set) {
    (message->GetReflection()->*(field->is_repeated() ? add : set))(message, field, value);
    return true;
  };
  int32_t small = 0;
  int64_t large = 0;
  double real = 0;
  switch (field->cpp_type()) {
    case FieldDescriptor::CPPTYPE_INT32:
      return absl::SimpleAtoi(text, &small) &&
             put(small, &Reflection::AddInt32, &Reflection::SetInt32);
    case FieldDescriptor::CPPTYPE_INT64:
      return absl::SimpleAtoi(text, &large) &&
             put(large, &Reflection::AddInt64, &Reflection::SetInt64);
    case FieldDescriptor::CPPTYPE_FLOAT:
      return absl::SimpleAtod(text, &real) &&
             put(static_cast<float>(real), &Reflection::AddFloat, &Reflection::SetFloat);
    case FieldDescriptor::CPPTYPE_DOUBLE:
      return absl::SimpleAtod(text, &real) &&
             put(real, &Reflection::AddDouble, &Reflection::SetDouble);
    case FieldDescriptor::CPPTYPE_ENUM: {
      const auto* value = field->enum_type()->FindValueByName(
          absl::StrReplaceAll(absl::AsciiStrToUpper(text), {{"-", "_"}}));
      return value != nullptr && put(value, &Reflection::AddEnum, &Reflection::SetEnum);
    }
    default:
      return put(true, &Reflection::AddBool, &Reflection::SetBool);
  }
}

// SOURCE:A,B,... with the fields of that source in order.
bool PutParameter(const std::string& text, Message* parameter) {
  const size_t colon = text.find(':');
  const FieldDescriptor* source = FieldOf(*parameter, text.substr(0, colon));
  if (source == nullptr || source->message_type() == nullptr) return false;
  const auto& fields = *source->message_type();
  const std::vector<std::string> items = Items(text.substr(colon + 1));
  const bool is_list = fields.field(0)->is_repeated();
  if (is_list ? items.empty() : std::ssize(items) != fields.field_count()) return false;
  for (int i = 0; i < std::ssize(items); ++i) {
    if (!Put(items[i], fields.field(is_list ? 0 : i), Inside(parameter, source))) return false;
  }
  return true;
}

bool IsDraw(const OperatorFlag& flag, const std::string& text) {
  return TakesDraw(flag) && absl::StrContains(text, ':');
}

// Moves `message` to the one that has the flag's field.
const FieldDescriptor* Follow(const OperatorFlag& flag, Message*& message) {
  const std::vector<std::string> path = absl::StrSplit(flag.field, '.');
  for (size_t i = 0; i + 1 < path.size(); ++i)
    message = Inside(message, FieldOf(*message, path[i]));
  return FieldOf(*message, path.back());
}

bool PutFlag(const OperatorFlag& flag, const std::string& text, Message* message, v1::Step& step) {
  if (IsDraw(flag, text)) {
    v1::Parameter& parameter = *step.add_parameters();
    parameter.set_field(flag.field);
    return PutParameter(text, &parameter);
  }
  const FieldDescriptor* field = Follow(flag, message);
  if (!field->is_repeated()) return Put(text, field, message);
  const std::vector<std::string> items = Items(text);
  const bool repeats = flag.length > 0 && !items.empty() && flag.length % items.size() == 0;
  for (size_t i = 0; i < (repeats ? flag.length : items.size()); ++i) {
    if (!Put(items[i % items.size()], field, message)) return false;
  }
  return true;
}

}  // namespace

std::string Dashed(const std::string& name) {
  return absl::StrReplaceAll(absl::AsciiStrToLower(name), {{"_", "-"}});
}

absl::StatusOr<v1::Step> StepOf(const OperatorCommand& command, const FlagValues& values) {
  v1::Step step;
  Message* op = Inside(&step, FieldOf(step, command.name));
  for (const OperatorFlag& flag : command.flags) {
    const auto given = values.find(flag.name);
    if (flag.field.empty() || given == values.end()) continue;
    if (PutFlag(flag, given->second, op, step)) continue;
    const std::string expected = IsDraw(flag, given->second) ? kDrawForms : flag.value;
    const auto* type = Follow(flag, op)->enum_type();
    const std::string advice = type != nullptr ? AdviceForName(*type, given->second, Dashed) : "";
    return absl::InvalidArgumentError(absl::StrCat("--", flag.name, ": expected ", expected,
                                                   ", not \"", given->second, "\"",
                                                   advice.empty() ? "" : "; ", advice));
  }
  // Conv2d's flag of this name is a field.
  const auto flag = std::ranges::find(command.flags, "layout", &OperatorFlag::name);
  if (flag != command.flags.end() && flag->field.empty() && values.contains("layout") &&
      !Put(values.at("layout"), FieldOf(step, "layout"), &step)) {
    return absl::InvalidArgumentError("--layout: expected hwc or chw");
  }
  return step;
}

absl::StatusOr<uint64_t> ParseSeed(const std::string& text) {
  uint64_t seed = 0;
  if (absl::SimpleAtoi(text, &seed)) return seed;
  return absl::InvalidArgumentError(
      absl::StrCat("--seed: expected an integer from 0 to 2^64 - 1, not \"", text, "\""));
}

absl::StatusOr<std::vector<double>> ParseNumbers(const std::string& flag, const std::string& text) {
  std::vector<double> numbers;
  for (const std::string& item : Items(text)) {
    if (absl::SimpleAtod(item, &numbers.emplace_back()) && std::isfinite(numbers.back())) continue;
    return absl::InvalidArgumentError(absl::StrCat("--", flag, ": \"", item, "\" is not a number"));
  }
  return numbers;
}

}  // namespace pixmill::cli
