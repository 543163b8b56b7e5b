#include "pixmill/client/json.h"

#include <string>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "google/protobuf/struct.pb.h"
#include "google/protobuf/util/json_util.h"
#include "pixmill/client/internal/json_text.h"

namespace pixmill::client {
namespace {

using google::protobuf::Descriptor;
using google::protobuf::DescriptorPool;
using Halves = std::pair<absl::string_view, absl::string_view>;

absl::string_view Trimmed(std::string_view json) {
  constexpr char kByteOrderMark[] = "\xEF\xBB\xBF";
  return absl::StripAsciiWhitespace(absl::StripPrefix({json.data(), json.size()}, kByteOrderMark));
}

// The message at a path such as "steps[0].resize", or null.
const Descriptor* MessageAt(absl::string_view path) {
  const Descriptor* message = v1::RunRequest::descriptor();
  for (const absl::string_view part : absl::StrSplit(path, '.', absl::SkipEmpty())) {
    const auto* field = message->FindFieldByName(std::string(part.substr(0, part.find('['))));
    if (field == nullptr || field->is_map() || field->message_type() == nullptr) return nullptr;
    message = field->message_type();
  }
  return message;
}

std::string FieldsOf(const Descriptor& message) {
  std::vector<std::string> names;
  for (int i = 0; i < message.field_count(); ++i) names.push_back(message.field(i)->name());
  return absl::StrJoin(names, ", ");
}

// What a value of protobuf's `type` looks like. Empty if that is not known.
std::string Expected(absl::string_view type) {
  if (type == "TYPE_BOOL") return "true or false";
  if (type == "TYPE_STRING") return "a string";
  if (type == "TYPE_FLOAT" || type == "TYPE_DOUBLE") return "a number";
  if (type == "TYPE_INT32") return "a 32-bit integer";
  if (type == "TYPE_INT64") return "a 64-bit integer";
  if (!absl::ConsumePrefix(&type, "type.googleapis.com/")) return "";
  const auto* choices = DescriptorPool::generated_pool()->FindEnumTypeByName(std::string(type));
  if (choices == nullptr) return "an object";
  std::vector<std::string> names;  // The first value of each enum means that it is unset.
  for (int i = 1; i < choices->value_count(); ++i) names.push_back(choices->value(i)->name());
  return "one of " + absl::StrJoin(names, ", ");
}

// Protobuf gives its faults only as text, "(PATH) FIELD: FAULT". Any other text stays as it is.
std::string Reworded(const std::string& text) {
  auto [place, fault] = Halves(absl::StrSplit(text, absl::MaxSplits(": ", 1)));
  const auto [path, field] = absl::ConsumePrefix(&place, "(")
                                 ? Halves(absl::StrSplit(place, absl::MaxSplits(')', 1)))
                                 : Halves("", place);
  const std::string name(absl::StripAsciiWhitespace(field));
  const std::string at = path.empty() ? "" : absl::StrCat(path, ": ");
  if (fault == "Cannot find field.") {
    const Descriptor* message = MessageAt(path);
    return absl::StrCat(at, "there is no field \"", name, "\"",
                        message == nullptr ? "" : "; the choices are " + FieldsOf(*message));
  }
  if (absl::StartsWith(fault, "Proto field is not repeating")) {
    return absl::StrCat(at, name, " takes one value, not an array");
  }
  if (!absl::ConsumePrefix(&fault, "invalid value ")) return text;
  const auto [value, type] = Halves(absl::StrSplit(fault, absl::MaxSplits(" for type ", 1)));
  if (type == "oneof" && MessageAt(path) == v1::Step::descriptor()) {
    return absl::StrCat(at, "a step has only one operator");
  }
  if (type == "Map") return "inputs: expected an object of tensors by name";
  const std::string expected = Expected(type);
  return expected.empty() ? text : absl::StrCat(at, "expected ", expected, ", not ", value);
}

}  // namespace

absl::StatusOr<v1::RunRequest> ParseRequest(std::string_view json) {
  const absl::Status fault = internal::CheckJsonText({json.data(), json.size()});
  if (!fault.ok()) return fault;
  const absl::string_view text = Trimmed(json);
  const std::string object =
      absl::StartsWith(text, "[") ? absl::StrCat("{\"steps\":", text, "}") : std::string(text);
  if (!absl::StartsWith(object, "{")) {
    return absl::InvalidArgumentError("expected a JSON array of steps, or a RunRequest object");
  }
  v1::RunRequest request;
  const auto status = google::protobuf::util::JsonStringToMessage(object, &request);
  if (!status.ok()) return absl::InvalidArgumentError(Reworded(std::string(status.message())));
  return request;
}

absl::StatusOr<Steps> ParseSteps(std::string_view json) {
  if (!absl::StartsWith(Trimmed(json), "[")) {
    absl::Status fault = internal::CheckJsonText({json.data(), json.size()});
    fault.Update(absl::InvalidArgumentError("expected a JSON array of steps"));
    return fault;
  }
  const auto request = ParseRequest(json);
  if (!request.ok()) return request.status();
  return Steps(request->steps().begin(), request->steps().end());
}

bool IsPipelineFile(std::string_view json) {
  google::protobuf::Struct object;
  return google::protobuf::util::JsonStringToMessage(std::string(Trimmed(json)), &object).ok() &&
         (object.fields().contains("format_version") || object.fields().contains("formatVersion"));
}

}  // namespace pixmill::client
