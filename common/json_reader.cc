#include "common/json_reader.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <optional>
#include <set>
#include <type_traits>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "common/json_syntax.h"
#include "common/other_names.h"
#include "pixmill/v1/ops.pb.h"

namespace pixmill {
namespace {

using absl::Status;
using absl::StatusOr;
using absl::StrCat;
using google::protobuf::FieldDescriptor;
using google::protobuf::Message;
using google::protobuf::Reflection;

constexpr char kNotUtf8[] = "the text is not UTF-8; save the file as UTF-8";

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
template <typename T>
std::optional<T> AsInteger(const Json::Value& value) {
  T number = 0;
  if (value.is<T>()) return value.as<T>();
  if (value.isString() && absl::SimpleAtoi(value.asString(), &number)) return number;
  return std::nullopt;
}

template <typename T>
std::optional<T> AsReal(const Json::Value& value) {
  double number = 0;
  if (value.isNumeric()) {
    number = value.asDouble();
  } else if (!value.isString() || !absl::SimpleAtod(value.asString(), &number)) {
    return std::nullopt;
  }
  if (std::isinf(static_cast<T>(number)) != std::isinf(number)) return std::nullopt;
  return static_cast<T>(number);
}

std::optional<bool> AsBool(const Json::Value& value, bool may_be_quoted) {
  bool truth = false;
  if (value.isBool()) return value.asBool();
  if (may_be_quoted && value.isString() && absl::SimpleAtob(value.asString(), &truth)) return truth;
  return std::nullopt;
}

std::optional<std::string> AsBytes(const Json::Value& value) {
  std::string bytes;
  if (value.isString() && (absl::Base64Unescape(value.asString(), &bytes) ||
                           absl::WebSafeBase64Unescape(value.asString(), &bytes))) {
    return bytes;
  }
  return std::nullopt;
}

template <typename T>
using Setter = void (Reflection::*)(Message*, const FieldDescriptor*, T) const;

class Reader {
 public:
  Reader(const JsonOptions& options, JsonPlaces& places)
      : first_field_(options.first_field),
        lenient_(options.dialect == JsonDialect::kLenient),
        places_(places) {}

  Status ReadObject(const Json::Value& object, const std::string& path, Message& message);
  Status ReadField(const Json::Value& value, const std::string& path, const FieldDescriptor& field,
                   Message& message);

 private:
  StatusOr<const FieldDescriptor*> FindField(const std::string& key, const Json::Value& value,
                                             const std::string& path, const Message& message);
  Status ReadMap(const Json::Value& object, const std::string& path, const FieldDescriptor& field,
                 Message& message);
  // Sets the field, or adds to it if it is repeated.
  Status ReadValue(const Json::Value& value, const std::string& path, const FieldDescriptor& field,
                   Message& message);
  Status ReadParameter(const Json::Value& object, const std::string& path,
                       const FieldDescriptor& field, Message& message);
  StatusOr<int> ReadEnum(const Json::Value& value, const std::string& path,
                         const google::protobuf::EnumDescriptor& type);

  template <typename... Parts>
  Status ErrorAt(const Json::Value& value, const std::string& path, const Parts&... parts) {
    places_.Add(path, value.getOffsetStart());
    return places_.ErrorAt(path, parts...);
  }
  absl::string_view Source(const Json::Value& value) const {
    return absl::string_view(places_.text())
        .substr(value.getOffsetStart(), value.getOffsetLimit() - value.getOffsetStart());
  }
  Status Expected(const char* what, const Json::Value& value, const std::string& path);

  const std::string first_field_;
  const bool lenient_;
  JsonPlaces& places_;
  // Set while a step's operator is read.
  v1::Step* step_ = nullptr;
  std::string operator_path_;
};

Status Reader::Expected(const char* what, const Json::Value& value, const std::string& path) {
  const std::string found = value.isObject()   ? "an object"
                            : value.isArray()  ? "an array"
                            : value.isString() ? QuoteForMessage(value.asString())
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
  return ErrorAt(value, path, QuoteForMessage(key), " is not a field here; ", Suggest(key, names));
}

Status Reader::ReadObject(const Json::Value& object, const std::string& path, Message& message) {
  const auto* type = message.GetDescriptor();
  if (!object.isObject()) return Expected("an object", object, path);
  places_.Add(path, object.getOffsetStart());
  std::vector<std::string> keys = object.getMemberNames();
  std::ranges::sort(keys, {}, [&](const std::string& key) {
    return key == first_field_ ? 0 : object[key].getOffsetStart();
  });
  std::set<const FieldDescriptor*> given;
  for (const std::string& key : keys) {
    const Json::Value& value = object[key];
    if (lenient_ && value.isNull()) continue;
    const StatusOr<const FieldDescriptor*> found = FindField(key, value, path, message);
    if (!found.ok()) return found.status();
    if (value.isNull()) continue;
    const FieldDescriptor& field = **found;
    const std::string inner = StrCat(path, path.empty() ? "" : ".", field.name());
    if (!given.insert(&field).second) return ErrorAt(value, inner, "the field is given twice");
    if (const auto* choice = field.containing_oneof()) {
      if (const auto* other = message.GetReflection()->GetOneofFieldDescriptor(message, choice)) {
        return ErrorAt(value, inner, "cannot stand beside ", other->name(),
                       type == v1::Step::descriptor() ? "; give each a step of its own" : "");
      }
    }
    places_.Add(inner, value.getOffsetStart());
    if (type == v1::Step::descriptor()) {
      const bool is_operator = field.real_containing_oneof() != nullptr;
      step_ = is_operator ? dynamic_cast<v1::Step*>(&message) : nullptr;
      operator_path_ = inner + ".";
    }
    const Status status = ReadField(value, inner, field, message);
    if (type == v1::Step::descriptor()) step_ = nullptr;
    if (!status.ok()) return status;
  }
  return absl::OkStatus();
}

Status Reader::ReadField(const Json::Value& value, const std::string& path,
                         const FieldDescriptor& field, Message& message) {
  if (field.is_map()) return ReadMap(value, path, field, message);
  if (!field.is_repeated()) return ReadValue(value, path, field, message);
  if (!value.isArray()) {
    if (!lenient_) return Expected("an array", value, path);
    return value.isNull() ? absl::OkStatus() : ReadValue(value, path, field, message);
  }
  int index = 0;
  for (const Json::Value& element : value) {
    const std::string inner = StrCat(path, "[", index++, "]");
    Status status = lenient_ ? ReadField(element, inner, field, message)
                             : ReadValue(element, inner, field, message);
    if (!status.ok()) return status;
  }
  return absl::OkStatus();
}

Status Reader::ReadMap(const Json::Value& object, const std::string& path,
                       const FieldDescriptor& field, Message& message) {
  if (!object.isObject()) return Expected("an object with a key for each name", object, path);
  for (const std::string& key : object.getMemberNames()) {
    const std::string inner = StrCat(path, "[", QuoteForMessage(key), "]");
    if (object[key].isNull()) continue;
    if (!google::protobuf::internal::IsStructurallyValidUTF8(key)) {
      return ErrorAt(object[key], inner, kNotUtf8);
    }
    Message& entry = *message.GetReflection()->AddMessage(&message, &field);
    entry.GetReflection()->SetString(&entry, field.message_type()->map_key(), key);
    Status status = ReadValue(object[key], inner, *field.message_type()->map_value(), entry);
    if (!status.ok()) return status;
  }
  return absl::OkStatus();
}

StatusOr<int> Reader::ReadEnum(const Json::Value& value, const std::string& path,
                               const google::protobuf::EnumDescriptor& type) {
  if (!value.isString() && !value.isInt()) return Expected("a name in quotes", value, path);
  if (lenient_ && value.isInt()) return value.asInt();
  const std::optional<int> number = AsInteger<int32_t>(value);
  const auto* found =
      number ? type.FindValueByNumber(*number) : type.FindValueByName(value.asString());
  if (found != nullptr) return found->number();
  std::vector<std::string> names;  // The first value of each enum means that it is unset.
  for (int i = 1; i < type.value_count(); ++i) names.push_back(type.value(i)->name());
  const std::string advice = AdviceForName(type, value.asString());
  return ErrorAt(value, path, QuoteForMessage(value.asString()), " is not a value of this field; ",
                 advice.empty() ? Suggest(value.asString(), names) : advice);
}

Status Reader::ReadParameter(const Json::Value& object, const std::string& path,
                             const FieldDescriptor& field, Message& message) {
  v1::Step* const step = std::exchange(step_, nullptr);
  v1::Parameter& parameter = *step->add_parameters();
  Status status = ReadObject(object, path, parameter);
  parameter.set_field(path.substr(operator_path_.size()));
  step_ = step;
  // A list needs an entry for it to replace.
  if (status.ok() && field.is_repeated()) {
    status = ReadValue(Json::Value("0"), path, field, message);
  }
  return status;
}

Status Reader::ReadValue(const Json::Value& value, const std::string& path,
                         const FieldDescriptor& field, Message& message) {
  const Reflection& reflection = *message.GetReflection();
  const auto store = [&]<typename T>(Setter<T> set, Setter<T> add,
                                     std::optional<std::type_identity_t<T>> result,
                                     const char* expected) {
    if (!result) return Expected(expected, value, path);
    (reflection.*(field.is_repeated() ? add : set))(&message, &field, *std::move(result));
    return absl::OkStatus();
  };
  if (value.isObject() && step_ != nullptr && field.message_type() == nullptr &&
      field.enum_type() == nullptr) {
    return ReadParameter(value, path, field, message);
  }
  // JsonCpp reads a lone minus sign as 0.
  if (value.isNumeric() && std::ranges::none_of(Source(value), absl::ascii_isdigit)) {
    return Expected("a whole value", value, path);
  }
  switch (field.cpp_type()) {
    case FieldDescriptor::CPPTYPE_MESSAGE:
      return ReadObject(value, path,
                        field.is_repeated() ? *reflection.AddMessage(&message, &field)
                                            : *reflection.MutableMessage(&message, &field));
    case FieldDescriptor::CPPTYPE_ENUM: {
      const StatusOr<int> number = ReadEnum(value, path, *field.enum_type());
      if (!number.ok()) return number.status();
      return store(&Reflection::SetEnumValue, &Reflection::AddEnumValue, *number, "");
    }
    case FieldDescriptor::CPPTYPE_BOOL:
      return store(&Reflection::SetBool, &Reflection::AddBool, AsBool(value, lenient_),
                   "true or false");
    case FieldDescriptor::CPPTYPE_STRING:
      if (field.type() == FieldDescriptor::TYPE_BYTES) {
        return store(&Reflection::SetString, &Reflection::AddString, AsBytes(value),
                     "a string in base64");
      }
      if (!value.isString()) return Expected("a string", value, path);
      if (!google::protobuf::internal::IsStructurallyValidUTF8(value.asString())) {
        return ErrorAt(value, path, kNotUtf8);
      }
      return store(&Reflection::SetString, &Reflection::AddString, value.asString(), "");
    case FieldDescriptor::CPPTYPE_INT32:
      return store(&Reflection::SetInt32, &Reflection::AddInt32, AsInteger<int32_t>(value),
                   "a 32-bit integer");
    case FieldDescriptor::CPPTYPE_INT64:
      return store(&Reflection::SetInt64, &Reflection::AddInt64, AsInteger<int64_t>(value),
                   "an integer");
    case FieldDescriptor::CPPTYPE_UINT32:
      return store(&Reflection::SetUInt32, &Reflection::AddUInt32, AsInteger<uint32_t>(value),
                   "a 32-bit integer of 0 or more");
    case FieldDescriptor::CPPTYPE_UINT64:
      return store(&Reflection::SetUInt64, &Reflection::AddUInt64, AsInteger<uint64_t>(value),
                   "an integer of 0 or more");
    case FieldDescriptor::CPPTYPE_FLOAT:
      return store(&Reflection::SetFloat, &Reflection::AddFloat, AsReal<float>(value),
                   "a number that fits FLOAT32");
    case FieldDescriptor::CPPTYPE_DOUBLE:
      return store(&Reflection::SetDouble, &Reflection::AddDouble, AsReal<double>(value),
                   "a number");
  }
  return ErrorAt(value, path, "fields of type ", field.cpp_type_name(), " cannot be read");
}

JsonPlaces PlacesIn(std::string_view whole, const JsonOptions& options) {
  const absl::string_view text = absl::StripPrefix({whole.data(), whole.size()}, "\xEF\xBB\xBF");
  return {options.file_name,
          options.dialect == JsonDialect::kLenient ? WithStandardQuoting(text) : std::string(text)};
}

}  // namespace

std::string JsonPlaces::Locate(std::string path) const {
  while (!path.empty() && !Has(path)) {
    const size_t last = path.find_last_of(".[");
    path.resize(last == std::string::npos ? 0 : last);
  }
  return LocateOffset(Has(path) ? offsets_.at(path) : 0);
}

std::string JsonPlaces::LocateOffset(size_t offset) const {
  const std::string_view before = std::string_view(text_).substr(0, offset);
  const auto line = 1 + std::ranges::count(before, '\n');
  if (file_name_.empty()) return StrCat("line ", line);
  const size_t line_start = before.rfind('\n') + 1;  // 0 on the first line.
  return StrCat(file_name_, ":", line, ":", 1 + before.size() - line_start);
}

Status JsonPlaces::ErrorInFile(const std::string& message) const {
  return absl::InvalidArgumentError(StrCat(file_name_, file_name_.empty() ? "" : ": ", message));
}

StatusOr<JsonPlaces> ReadJson(std::string_view text, const JsonOptions& options, Message& message) {
  JsonPlaces places = PlacesIn(text, options);
  const StatusOr<Json::Value> root = ParseJson(places, options.dialect);
  if (!root.ok()) return root.status();
  Reader reader(options, places);
  const FieldDescriptor* list = message.GetDescriptor()->FindFieldByName(options.array_field);
  const Status status = list != nullptr && root->isArray()
                            ? reader.ReadField(*root, list->name(), *list, message)
                            : reader.ReadObject(*root, "", message);
  if (!status.ok()) return status;
  return places;
}

bool HasJsonKey(std::string_view text, const std::string& key) {
  constexpr JsonDialect kDialect = JsonDialect::kLenient;
  const StatusOr<Json::Value> root = ParseJson(PlacesIn(text, {.dialect = kDialect}), kDialect);
  return root.ok() && root->isObject() && root->isMember(key);
}

}  // namespace pixmill
