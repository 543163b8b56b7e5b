#include "common/other_names.h"

#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"

namespace pixmill {

std::string AdviceForName(const google::protobuf::EnumDescriptor& type, const std::string& typed,
                          std::string (*spelt)(const std::string&)) {
  const std::string name =
      absl::StrReplaceAll(absl::AsciiStrToLower(typed.substr(typed.rfind('.') + 1)), {{"-", "_"}});
  for (const OtherName& other : OtherNames()) {
    if (type.full_name() != other.type || name != other.name) continue;
    const std::vector<std::string> parts = absl::StrSplit(other.advice, '`');
    std::string advice = "use ";
    for (size_t i = 0; i < parts.size(); ++i) {
      advice += i % 2 == 1 && spelt != nullptr ? spelt(parts[i]) : parts[i];
    }
    return advice;
  }
  return "";
}

}  // namespace pixmill
