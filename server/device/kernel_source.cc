#include "server/device/kernel_source.h"

#include <set>

#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"

namespace pixmill {
namespace {

Status Expand(const std::string& path, std::set<std::string>& seen, std::string& source) {
  if (!seen.insert(path).second) return OkStatus();
  const std::string text(EmbeddedFile(path));
  if (text.empty()) return absl::InternalError(StrCat(path, " is not embedded"));
  // #line keeps the compiler's messages pointing at the real files.
  absl::StrAppend(&source, "#line 1 \"", path, "\"\n");
  int number = 0;
  for (absl::string_view line : absl::StrSplit(text, '\n')) {
    ++number;
    if (absl::ConsumePrefix(&line, "#include \"")) {
      RETURN_IF_ERROR(Expand(std::string(line.substr(0, line.find('"'))), seen, source));
      absl::StrAppend(&source, "#line ", number + 1, " \"", path, "\"\n");
    } else {
      absl::StrAppend(&source, line == "#pragma once" ? "" : line, "\n");
    }
  }
  return OkStatus();
}

}  // namespace

StatusOr<std::string> KernelSource(const std::string& name) {
  std::set<std::string> seen;
  std::string source;
  RETURN_IF_ERROR(Expand(StrCat("kernels/", name, ".cl"), seen, source));
  return source;
}

}  // namespace pixmill
