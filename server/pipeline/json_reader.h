// Protobuf's JSON form, for files that people write: every fault has a line, a column and a path.
#pragma once

#include <google/protobuf/message.h>

#include <map>
#include <string>
#include <string_view>

#include "server/base/status.h"

namespace pixmill {

// Where each field that was read stands in its file, by paths such as "steps[2].resize".
class JsonPlaces {
 public:
  JsonPlaces() = default;
  JsonPlaces(std::string file_name, std::string_view text);

  void Add(const std::string& path, size_t offset) { offsets_[path] = offset; }
  bool Has(const std::string& path) const { return offsets_.contains(path); }
  // "FILE:LINE:COLUMN" of the path, or of the nearest thing around it that the file has.
  std::string Locate(std::string path) const;

  // "FILE:LINE:COLUMN: PATH: " and the parts.
  template <typename... Parts>
  Status ErrorAt(const std::string& path, const Parts&... parts) const {
    return BadRequest(Locate(path), ": ", path, path.empty() ? "" : ": ", parts...);
  }
  // OK stays OK.
  Status Check(const std::string& path, const Status& status) const {
    return status.ok() ? status : ErrorAt(path, status.message());
  }

 private:
  std::string file_name_;
  std::string text_;
  std::map<std::string, size_t> offsets_;
};

// Fills `message`, which has no maps or bytes, from a JSON object. The field `first` is read before
// all others, so that it is set even if another is at fault.
StatusOr<JsonPlaces> ReadJson(const std::string& file_name, std::string_view text,
                              std::string_view first, google::protobuf::Message& message);

}  // namespace pixmill
