// Work in a driver that must not stall or crash the daemon runs in a child process.
#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "server/base/descriptor.h"
#include "server/base/status.h"

namespace pixmill {

// Runs `program` with these words, its name first, and gives what it passes to AnswerParent().
// Blocks.
//   NOT_FOUND            it did not start, or gave no answer
//   FAILED_PRECONDITION  it answered with an error
//   DEADLINE_EXCEEDED    its own alarm() ended it
//   UNAVAILABLE          it was killed, as for want of memory
//   INTERNAL             it crashed
StatusOr<std::string> AskChild(const std::filesystem::path& program,
                               std::vector<std::string> words);

// In the child, which ends with the work or with its parent.
[[noreturn]] void AnswerParent(const std::function<StatusOr<std::string>()>& work);

// A child that answers one question after another. It ends with this object, or with the thread
// that made it.
class ServingChild {
 public:
  // As for AskChild().
  ServingChild(const std::filesystem::path& program, std::vector<std::string> words);
  ~ServingChild();
  ServingChild(const ServingChild&) = delete;
  ServingChild& operator=(const ServingChild&) = delete;

  // Blocks. The errors are AskChild()'s, and the child has then ended.
  StatusOr<std::string> Ask(const std::string& question);
  bool HasEnded() const;

 private:
  Descriptor socket_;
  pid_t process_ = -1;
};

// In that child.
[[noreturn]] void ServeParent(const std::function<std::string(const std::string&)>& answer);

}  // namespace pixmill
