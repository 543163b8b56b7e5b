#include "client/cli/operator_flags.h"

#include <cmath>
#include <cstdint>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"

namespace pixmill::cli {
namespace {

using google::protobuf::Descriptor;
using google::protobuf::FieldDescriptor;
using google::protobuf::Message;

// A flag without a value here gets its field's.
std::vector<OperatorCommand> Descriptions() {
  const OperatorFlag fill = {"fill", "", "The value outside the image, or one for each channel"};
  const OperatorFlag dtype = {"dtype", "", "The result's type"};
  const OperatorFlag border_value = {"border-value", "", "For a constant border; 0 by default"};
  const auto arithmetic = [&](const std::string& name, const std::string& purpose) {
    return OperatorCommand{name, purpose, "A B OUT", 2, "a.png b.png out.png", {dtype}};
  };
  return {
      {"transpose",
       "Swap an image's rows and columns, or reorder axes",
       "IN OUT",
       1,
       "in.jpg planes.npy --perm 2,0,1",
       {{"perm", "", "Output axis i is input axis perm[i]"}}},
      {"warp",
       "Turn, scale, or warp by a matrix or four corners",
       "IN OUT",
       1,
       "in.jpg out.png --rotate 15",
       {{"rotate", "DEGREES", "Anticlockwise about the centre"},
        {"scale", "FACTOR", "About the centre"},
        {"corners", "X,Y,...",
         "Four source points, clockwise from the top left, to fill the output"},
        {"matrices", "FILE", "A .npy of [2,3] or [3,3], or of N such for N crops"},
        {"matrix", "", "6 or 9 values, row by row, from the source to the output"},
        {"inverse", "", "The matrix goes from the output to the source"},
        {"width", "", "The output's; the input's by default"},
        border_value}},
      {"concat",
       "Join tensors along an axis",
       "IN IN... OUT",
       2,
       "left.png right.png out.png --axis 1",
       {{"axis", "", "For images, 0 is down (the default), 1 across and 2 by channel"},
        {"stack", "", "Join along a new axis"}}},
      arithmetic("subtract", "A minus B, saturating"),
      arithmetic("add", "A plus B, saturating"),
      arithmetic("multiply", "A times B, saturating"),
      arithmetic("abs-diff", "The distance between A and B"),
      {"conv2d",
       "Convolve a rank-4 tensor or an image with [K,C,R,S] weights",
       "IN WEIGHTS OUT",
       2,
       "in.png weights.npy out.png --pads 1",
       {{"bias", "FILE", "A .npy of [K]"},
        {"pads", "", "One value, two (vertical, horizontal), or top, left, bottom, right"},
        {"strides", "", "One value, or vertical, horizontal"},
        {"dilations", "", "One value, or vertical, horizontal"}}},
      {"resize",
       "Resize an image",
       "IN OUT",
       1,
       "in.jpg out.jpg --width 640",
       {{"filter", "", "linear-antialias, Pillow's bilinear, by default"},
        {"width", "", "Without it or the height, that side follows the aspect ratio"},
        {"fit", "", "contain makes a letterbox"},
        fill}},
      {"crop",
       "Cut a window from an image",
       "IN OUT",
       1,
       "in.jpg out.png --width 224 --height 224",
       {{"x", "", "Without x and y the window is centred"}, fill}},
      {"flip",
       "Mirror an image",
       "IN OUT",
       1,
       "in.jpg out.png --vertical",
       {{"horizontal", "", "Left for right; the default"}}},
      {"remap",
       "Read each pixel from the (x, y) that a float32 [H,W,2] map gives",
       "IN MAP OUT",
       2,
       "in.jpg lens.npy out.png",
       {border_value}},
      {"filter2d",
       "Correlate each channel with a kernel",
       "IN OUT",
       1,
       "in.jpg out.png --kernel 0,-1,0,-1,5,-1,0,-1,0",
       {{"kernel", "", "Row by row"},
        {"kernel-width", "", "Not needed for a square kernel"},
        dtype}},
      {"reshape",
       "Give a tensor another shape",
       "IN OUT",
       1,
       "in.npy out.npy --shape 1,-1",
       {{"shape", "", "One size may be -1"}}},
      {"normalize",
       "(x * scale - mean) / stddev along the last axis",
       "IN OUT",
       1,
       "in.jpg out.npy --mean 127.5 --stddev 127.5",
       {dtype}},
      {"convert",
       "Round and saturate to another type",
       "IN OUT",
       1,
       "in.npy out.png --dtype uint8",
       {dtype}},
      {"convert-color",
       "Change the colour space",
       "IN OUT",
       1,
       "in.jpg out.png --target gray",
       {{"source", "", "The input's, and what an image file is decoded to; rgb by default"}}},
      {"decode", "An image file to an array", "IN OUT", 1, "in.jpg out.npy --color gray", {dtype}},
      {"encode",
       "An array or an image to an image file",
       "IN OUT",
       1,
       "in.npy out.jpg --quality 80",
       {{"format", "", "By default, what the output's extension says"}}},
  };
}

const FieldDescriptor* OperatorField(const OperatorCommand& command) {
  return v1::Step::descriptor()->FindFieldByName(absl::StrReplaceAll(command.name, {{"-", "_"}}));
}

struct Leaf {
  std::string flag;
  const FieldDescriptor* parent;  // Null for a field of the operator itself.
  const FieldDescriptor* field;
};

std::vector<Leaf> LeavesOf(const Descriptor* message) {
  std::vector<Leaf> leaves;
  for (int i = 0; i < message->field_count(); ++i) {
    const FieldDescriptor* field = message->field(i);
    const Descriptor* nested = field->message_type();
    if (nested == nullptr) leaves.push_back({Dashed(field->name()), nullptr, field});
    for (int j = 0; nested != nullptr && j < nested->field_count(); ++j) {
      const std::string prefix = nested == v1::Sampling::descriptor() ? "" : field->name() + "_";
      leaves.push_back({Dashed(prefix + nested->field(j)->name()), field, nested->field(j)});
    }
  }
  return leaves;
}

std::string ValueText(const FieldDescriptor* field) {
  if (field->cpp_type() == FieldDescriptor::CPPTYPE_BOOL) return "";
  if (const auto* choices = field->enum_type()) {
    std::vector<std::string> names;  // The first value of each enum means that it is unset.
    for (int i = 1; i < choices->value_count(); ++i)
      names.push_back(Dashed(choices->value(i)->name()));
    return absl::StrJoin(names, "|");
  }
  const bool whole = field->cpp_type() == FieldDescriptor::CPPTYPE_INT32 ||
                     field->cpp_type() == FieldDescriptor::CPPTYPE_INT64;
  return absl::StrCat(whole ? "INT" : "NUMBER", field->is_repeated() ? ",..." : "");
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

}  // namespace

std::string Dashed(const std::string& name) {
  return absl::StrReplaceAll(absl::AsciiStrToLower(name), {{"_", "-"}});
}

std::vector<OperatorCommand> OperatorCommands() {
  std::vector<OperatorCommand> commands = Descriptions();
  for (OperatorCommand& command : commands) {
    std::map<std::string, std::string> help;
    for (const OperatorFlag& flag : command.flags) help[flag.name] = flag.help;
    std::erase_if(command.flags, [](const OperatorFlag& flag) { return flag.value.empty(); });
    for (const Leaf& leaf : LeavesOf(OperatorField(command)->message_type())) {
      command.flags.push_back({leaf.flag, ValueText(leaf.field), help[leaf.flag]});
    }
    if (command.name != "decode") {
      command.flags.push_back(
          {"color", "rgb|rgba|gray|bgr|bgra", "What image files are decoded to; rgb by default"});
    }
    command.flags.push_back(
        {"depth", "8|16", "The bits that image files are decoded to; 8 by default"});
    if (command.name != "encode") {
      command.flags.push_back({"quality", "INT", "Of a JPEG or WebP output: 1 to 100, or 90"});
    }
  }
  return commands;
}

absl::StatusOr<v1::Step> StepOf(const OperatorCommand& command, const FlagValues& values) {
  v1::Step step;
  Message* op = v1::Step::GetReflection()->MutableMessage(&step, OperatorField(command));
  for (const Leaf& leaf : LeavesOf(op->GetDescriptor())) {
    const auto given = values.find(leaf.flag);
    if (given == values.end()) continue;
    Message* owner =
        leaf.parent == nullptr ? op : op->GetReflection()->MutableMessage(op, leaf.parent);
    const std::string& text = given->second;
    for (const std::string& item : leaf.field->is_repeated() ? Items(text) : std::vector{text}) {
      if (Put(item, leaf.field, owner)) continue;
      return absl::InvalidArgumentError(absl::StrCat(
          "--", leaf.flag, ": expected ", ValueText(leaf.field), ", not \"", text, "\""));
    }
  }
  return step;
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
