// Tells the earlier results of a `pixmill map` job from all other files. Each result carries a mark
// in an extended attribute, which appears with the file, so that no interruption can part the two.
#pragma once

#include <string>
#include <string_view>

#include "client/cli/commands.h"

namespace pixmill::cli {

// Where a result comes from: the steps or pipeline, the paths of the inputs, and which output it
// is.
class Origin {
 public:
  Origin(v1::RunRequest work, const std::vector<NamedFile>& inputs, const std::string& output);

  // Whether the file was written from this origin, and has not been changed since.
  bool Made(const std::string& path) const;
  // Whether writing `bytes` there would lose nothing.
  bool MayReplace(const std::string& path, std::string_view bytes) const;
  absl::Status Write(const std::string& path, std::string_view bytes) const;

 private:
  std::string MarkFor(std::string_view bytes) const;

  std::string digest_;
};

// A link that leads nowhere exists too.
bool Exists(const std::string& path);

}  // namespace pixmill::cli
