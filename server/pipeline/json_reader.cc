#include "server/pipeline/json_reader.h"

#include <json/json.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <memory>
#include <numeric>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"

namespace pixmill {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;
using google::protobuf::Reflection;

constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
constexpr int kDeepestNesting = 32;

size_t EditDistance(const std::string& a, const std::string& b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 0; j < b.size(); ++j) {
      const size_t replaced = diagonal + (letter == b[j] ? 0 : 1);
      diagonal = std::exchange(row[j + 1], std::min({replaced, row[j] + 1, row[j + 1] + 1}));
    }
  }
  return row.back();
}

// What to write in place of `word`: the nearest choice, or all of them if none is near.
std::string Suggest(const std::string& word, const std::vector<std::string>& choices) {
  if (choices.empty()) return "there are none";
  const std::string typed = absl::AsciiStrToLower(word.substr(0, 64));
  const auto distance = [&](const std::string& choice) {
    return EditDistance(typed, absl::AsciiStrToLower(choice));
  };
  const std::string& nearest = *std::ranges::min_element(choices, {}, distance);
  if (distance(nearest) <= 1 + nearest.size() / 4) return StrCat("did you mean ", nearest, "?");
  return StrCat("the choices are ", absl::StrJoin(choices, ", "));
}

// Protobuf's JSON form lets any number be written as a string.
std::optional<int64_t> AsInteger(const Json::Value& value) {
  int64_t number = 0;
  if (value.isInt64()) return value.asInt64();
  if (value.isString() && absl::SimpleAtoi(value.asString(), &number)) return number;
  return std::nullopt;
}

std::optional<double> AsReal(const Json::Value& value) {
  double number = 0;
  if (value.isNumeric()) return value.asDouble();
  if (value.isString() && absl::SimpleAtod(value.asString(), &number)) return number;
  return std::nullopt;
}

template <typename T>
using Setter = void (Reflection::*)(Message*, const FieldDescriptor*, T) const;

class Reader {
 public:
  Reader(std::string_view text, std::string_view first, JsonPlaces& places)
      : text_(text), first_(first), places_(places) {}

  Status ReadObject(const Json::Value& object, const std::string& path, Message& message);

 private:
  StatusOr<const FieldDescriptor*> FindField(const std::string& key, const Json::Value& value,
                                             const std::string& path, const Message& message);
  Status ReadField(const Json::Value& value, const std::string& path, const FieldDescriptor& field,
                   Message& message);
  // Sets the field, or adds to it if it is repeated.
  Status ReadValue(const Json::Value& value, const std::string& path, const FieldDescriptor& field,
                   Message& message);
  StatusOr<int> ReadEnum(const Json::Value& value, const std::string& path,
                         const google::protobuf::EnumDescriptor& type);

  template <typename... Parts>
  Status ErrorAt(const Json::Value& value, const std::string& path, const Parts&... parts) {
    places_.Add(path, value.getOffsetStart());
    return places_.ErrorAt(path, parts...);
  }
  std::string_view Source(const Json::Value& value) const {
    return text_.substr(value.getOffsetStart(), value.getOffsetLimit() - value.getOffsetStart());
  }
  Status Expected(const char* what, const Json::Value& value, const std::string& path);

  std::string_view text_;
  std::string_view first_;
  JsonPlaces& places_;
};

Status Reader::Expected(const char* what, const Json::Value& value, const std::string& path) {
  const std::string found = value.isObject()   ? "an object"
                            : value.isArray()  ? "an array"
                            : value.isString() ? Quote(value.asString())
                                               : std::string(Source(value).substr(0, 40));
  return ErrorAt(value, path, "expected ", what, ", not ", found);
}

StatusOr<const FieldDescriptor*> Reader::FindField(const std::string& key, const Json::Value& value,
                                                   const std::string& path,
                                                   const Message& message) {
  std::vector<std::string> names;
  for (int i = 0; i < message.GetDescriptor()->field_count(); ++i) {
    const FieldDescriptor* field = message.GetDescriptor()->field(i);
    if (key == field->name() || key == field->json_name()) return field;
    names.push_back(field->name());
  }
  return ErrorAt(value, path, Quote(key), " is not a field here; ", Suggest(key, names));
}

Status Reader::ReadObject(const Json::Value& object, const std::string& path, Message& message) {
  if (!object.isObject()) return Expected("an object", object, path);
  places_.Add(path, object.getOffsetStart());
  std::vector<std::string> keys = object.getMemberNames();
  std::ranges::sort(keys, {}, [&](const std::string& key) {
    return key == first_ ? 0 : object[key].getOffsetStart();
  });
  for (const std::string& key : keys) {
    const Json::Value& value = object[key];
    ASSIGN_OR_RETURN(const FieldDescriptor* field, FindField(key, value, path, message));
    if (value.isNull()) continue;
    const std::string inner = StrCat(path, path.empty() ? "" : ".", field->name());
    if (places_.Has(inner)) return ErrorAt(value, inner, "the field is given twice");
    if (const auto* choice = field->containing_oneof()) {
      if (const auto* other = message.GetReflection()->GetOneofFieldDescriptor(message, choice)) {
        return ErrorAt(value, inner, "cannot stand beside ", other->name(),
                       "; give each a step of its own");
      }
    }
    places_.Add(inner, value.getOffsetStart());
    RETURN_IF_ERROR(ReadField(value, inner, *field, message));
  }
  return OkStatus();
}

Status Reader::ReadField(const Json::Value& value, const std::string& path,
                         const FieldDescriptor& field, Message& message) {
  if (!field.is_repeated()) return ReadValue(value, path, field, message);
  if (!value.isArray()) return Expected("an array", value, path);
  int index = 0;
  for (const Json::Value& element : value) {
    RETURN_IF_ERROR(ReadValue(element, StrCat(path, "[", index++, "]"), field, message));
  }
  return OkStatus();
}

StatusOr<int> Reader::ReadEnum(const Json::Value& value, const std::string& path,
                               const google::protobuf::EnumDescriptor& type) {
  if (!value.isString() && !value.isInt()) return Expected("a name in quotes", value, path);
  const auto* found = value.isString() ? type.FindValueByName(value.asString())
                                       : type.FindValueByNumber(value.asInt());
  if (found != nullptr) return found->number();
  std::vector<std::string> names;
  for (int i = 1; i < type.value_count(); ++i) names.push_back(type.value(i)->name());
  return ErrorAt(value, path, Quote(value.asString()), " is not a value of this field; ",
                 Suggest(value.asString(), names));
}

Status Reader::ReadValue(const Json::Value& value, const std::string& path,
                         const FieldDescriptor& field, Message& message) {
  const Reflection& reflection = *message.GetReflection();
  const auto store = [&]<typename T>(Setter<T> set, Setter<T> add, std::type_identity_t<T> result) {
    (reflection.*(field.is_repeated() ? add : set))(&message, &field, std::move(result));
    return OkStatus();
  };
  // JsonCpp reads a lone minus sign as 0.
  if (value.isNumeric() && !absl::ascii_isdigit(Source(value).back())) {
    return Expected("a whole value", value, path);
  }
  switch (field.cpp_type()) {
    case FieldDescriptor::CPPTYPE_MESSAGE:
      return ReadObject(value, path,
                        field.is_repeated() ? *reflection.AddMessage(&message, &field)
                                            : *reflection.MutableMessage(&message, &field));
    case FieldDescriptor::CPPTYPE_ENUM: {
      ASSIGN_OR_RETURN(const int number, ReadEnum(value, path, *field.enum_type()));
      return store(&Reflection::SetEnumValue, &Reflection::AddEnumValue, number);
    }
    case FieldDescriptor::CPPTYPE_BOOL:
      if (!value.isBool()) return Expected("true or false", value, path);
      return store(&Reflection::SetBool, &Reflection::AddBool, value.asBool());
    case FieldDescriptor::CPPTYPE_STRING:
      if (!value.isString()) return Expected("a string", value, path);
      if (!google::protobuf::internal::IsStructurallyValidUTF8(value.asString())) {
        return ErrorAt(value, path, "the text is not UTF-8; save the file as UTF-8");
      }
      return store(&Reflection::SetString, &Reflection::AddString, value.asString());
    case FieldDescriptor::CPPTYPE_INT32: {
      const std::optional<int64_t> number = AsInteger(value);
      if (!number || !std::in_range<int32_t>(*number)) {
        return Expected("a 32-bit integer", value, path);
      }
      return store(&Reflection::SetInt32, &Reflection::AddInt32, static_cast<int32_t>(*number));
    }
    case FieldDescriptor::CPPTYPE_INT64: {
      const std::optional<int64_t> number = AsInteger(value);
      if (!number) return Expected("an integer", value, path);
      return store(&Reflection::SetInt64, &Reflection::AddInt64, *number);
    }
    case FieldDescriptor::CPPTYPE_FLOAT: {
      const std::optional<double> number = AsReal(value);
      if (!number || std::isinf(static_cast<float>(*number)) != std::isinf(*number)) {
        return Expected("a number that fits FLOAT32", value, path);
      }
      return store(&Reflection::SetFloat, &Reflection::AddFloat, static_cast<float>(*number));
    }
    case FieldDescriptor::CPPTYPE_DOUBLE: {
      const std::optional<double> number = AsReal(value);
      if (!number) return Expected("a number", value, path);
      return store(&Reflection::SetDouble, &Reflection::AddDouble, *number);
    }
    default:
      return ErrorAt(value, path, "fields of type ", field.cpp_type_name(), " cannot be read");
  }
}

// The rest of the line from a place, which shows a comment, a NaN and the like for what it is.
std::string_view TextAt(std::string_view text, int line, int column) {
  for (; line > 1; --line) text.remove_prefix(text.find('\n') + 1);
  text.remove_prefix(std::min<size_t>(column - 1, text.size()));
  return text.substr(0, std::min<size_t>(text.find_first_of("\r\n"), 24));
}

// For what people type and JsonCpp only calls a syntax error. Null for anything else.
const char* CauseOfFaultAt(std::string_view text, std::string_view found) {
  const auto before =
      absl::StripAsciiWhitespace({text.data(), static_cast<size_t>(found.data() - text.data())});
  if (before.empty() && found.empty()) return "the file is empty";
  if (absl::EndsWith(before, ",") && found.find_first_of("}]") == 0) {
    return "JSON has no comma after the last item";
  }
  if (found.starts_with("//") || found.starts_with("/*") || found.starts_with('#')) {
    return "JSON has no comments; remove this one";
  }
  if (found.starts_with('\'')) return "JSON needs double quotes";
  if (found.empty() || absl::ascii_isascii(found[0])) return nullptr;
  return "a curly quote, no-break space or the like; JSON needs plain ones";
}

// JsonCpp writes "* Line 3, Column 7\n  What is wrong\n" for each fault.
Status SyntaxError(const std::string& file_name, std::string_view text, const std::string& report) {
  int line = 1;
  int column = 1;
  std::sscanf(report.c_str(), "* Line %d, Column %d", &line, &column);
  const std::vector<std::string> lines = absl::StrSplit(report, '\n');
  const auto fault = absl::StripAsciiWhitespace(lines[lines.size() > 1 ? 1 : 0]).substr(0, 120);
  const std::string_view found = TextAt(text, line, column);
  const char* cause = CauseOfFaultAt(text, found);
  return BadRequest(
      file_name, ":", line, ":", column, ": not valid JSON",
      found.empty() ? "" : " at " + Quote(found), ": ",
      cause != nullptr ? cause : absl::StrReplaceAll(absl::CHexEscape(fault), {{"\\'", "'"}}));
}

StatusOr<Json::Value> ParseJson(const std::string& file_name, std::string_view text) try {
  if (text.find('\0') != std::string_view::npos) {
    return BadRequest(file_name, ": the file has zero bytes, as UTF-16 does; save it as UTF-8");
  }
  Json::CharReaderBuilder builder;
  Json::CharReaderBuilder::strictMode(&builder.settings_);
  builder["skipBom"] = false;
  builder["stackLimit"] = kDeepestNesting;
  Json::Value root;
  std::string report;
  const std::unique_ptr<Json::CharReader> reader(builder.newCharReader());
  if (reader->parse(text.data(), text.data() + text.size(), &root, &report)) return root;
  return SyntaxError(file_name, text, report);
} catch (const Json::Exception&) {
  return BadRequest(file_name, ": the JSON nests over ", kDeepestNesting, " deep");
}

}  // namespace

JsonPlaces::JsonPlaces(std::string file_name, std::string_view text)
    : file_name_(std::move(file_name)), text_(text) {}

std::string JsonPlaces::Locate(std::string path) const {
  while (!path.empty() && !Has(path)) {
    const size_t last = path.find_last_of(".[");
    path.resize(last == std::string::npos ? 0 : last);
  }
  const std::string_view before =
      std::string_view(text_).substr(0, Has(path) ? offsets_.at(path) : 0);
  const size_t line_start = before.rfind('\n') + 1;  // 0 on the first line.
  return StrCat(file_name_, ":", 1 + std::ranges::count(before, '\n'), ":",
                1 + before.size() - line_start);
}

StatusOr<JsonPlaces> ReadJson(const std::string& file_name, std::string_view text,
                              std::string_view first, Message& message) {
  if (text.starts_with(kByteOrderMark)) text.remove_prefix(kByteOrderMark.size());
  ASSIGN_OR_RETURN(const Json::Value root, ParseJson(file_name, text));
  JsonPlaces places(file_name, text);
  RETURN_IF_ERROR(Reader(text, first, places).ReadObject(root, "", message));
  return places;
}

}  // namespace pixmill
