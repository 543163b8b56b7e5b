// What to tell someone who gave another library's name for one of the contract's enum values.
#pragma once

#include <google/protobuf/descriptor.h>

#include <span>
#include <string>

namespace pixmill {

struct OtherName {
  const char* type;
  const char* name;
  // With the contract's values in backticks.
  const char* advice;
};

// Generated from proto/generator/other_names.py.
std::span<const OtherName> OtherNames();

// "use LINEAR" for "cv2.INTER_LINEAR", or empty for a name that is nobody's. `spelt`, if given,
// writes each of the contract's values.
std::string AdviceForName(const google::protobuf::EnumDescriptor& type, const std::string& typed,
                          std::string (*spelt)(const std::string&) = nullptr);

}  // namespace pixmill
