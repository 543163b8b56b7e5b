// Protobuf's JSON form, for text that people write: every fault has a place and a path.
#pragma once

#include <google/protobuf/message.h>

#include <map>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"

namespace pixmill {

enum class JsonDialect {
  kStrict,
  // All that protobuf's own reader takes: single quotes, bare keys, trailing commas, one value or
  // nested arrays for a list, booleans in quotes, and unknown numbers for an enum.
  kLenient,
};

struct JsonOptions {
  // Errors begin "FILE:LINE:COLUMN", or "line LINE" without one.
  std::string file_name;
  JsonDialect dialect = JsonDialect::kStrict;
  // It is read before all others, so that it is set even if another is at fault.
  std::string first_field;
  // If it is set, the text may be an array, which is read as this field.
  std::string array_field;
};

// Where each field that was read stands in its text, by paths such as "steps[2].resize".
class JsonPlaces {
 public:
  JsonPlaces() = default;
  JsonPlaces(std::string file_name, std::string text)
      : file_name_(std::move(file_name)), text_(std::move(text)) {}

  void Add(const std::string& path, size_t offset) { offsets_[path] = offset; }
  bool Has(const std::string& path) const { return offsets_.contains(path); }
  // The place of the path, or of the nearest thing around it that the text has.
  std::string Locate(std::string path) const;
  std::string LocateOffset(size_t offset) const;
  const std::string& text() const { return text_; }

  // "PLACE: PATH: " and the parts.
  template <typename... Parts>
  absl::Status ErrorAt(const std::string& path, const Parts&... parts) const {
    return absl::InvalidArgumentError(
        absl::StrCat(Locate(path), ": ", path, path.empty() ? "" : ": ", parts...));
  }
  absl::Status ErrorInFile(const std::string& message) const;
  // OK stays OK.
  absl::Status Check(const std::string& path, const absl::Status& status) const {
    return status.ok() ? status : ErrorAt(path, status.message());
  }

 private:
  std::string file_name_;
  std::string text_;
  std::map<std::string, size_t> offsets_;
};

// Fills `message`, whose maps go from strings to messages. In a step's operator, an object in
// place of a number becomes one of the step's `parameters`.
absl::StatusOr<JsonPlaces> ReadJson(std::string_view text, const JsonOptions& options,
                                    google::protobuf::Message& message);

// Whether the text is an object, in the lenient dialect, that has this key.
bool HasJsonKey(std::string_view text, const std::string& key);

}  // namespace pixmill
