#include "server/device/child.h"

#include <spawn.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>

#include "server/base/descriptor.h"
#include "server/base/files.h"

namespace pixmill {
namespace {

// Not standard output, to which drivers may print.
constexpr int kAnswerDescriptor = 3;

// Gives its process, or -1.
pid_t Spawn(const std::filesystem::path& program, std::vector<std::string> words, int output) {
  std::vector<char*> arguments(words.size() + 1);
  std::ranges::transform(words, arguments.begin(), [](std::string& word) { return word.data(); });
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_adddup2(&files, output, kAnswerDescriptor);
  // Or a client's connection would stay open for as long as the child runs.
  posix_spawn_file_actions_addclosefrom_np(&files, kAnswerDescriptor + 1);
  pid_t child = -1;
  const int error =
      posix_spawn(&child, program.c_str(), &files, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&files);
  return error == 0 ? child : -1;
}

}  // namespace

StatusOr<std::string> AskChild(const std::filesystem::path& program,
                               std::vector<std::string> words) {
  const Descriptor file(memfd_create("answer", MFD_CLOEXEC));
  const pid_t child = Spawn(program, std::move(words), file.get());
  int status = 0;
  if (child < 0 || TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) < 0) {
    return absl::NotFoundError("it did not start");
  }
  if (WIFSIGNALED(status)) {
    const int signal = WTERMSIG(status);
    if (signal == SIGALRM) return absl::DeadlineExceededError("it has hung");
    const std::string message = StrCat("it was ended by signal ", signal);
    return signal == SIGKILL ? absl::UnavailableError(message) : absl::InternalError(message);
  }
  std::string answer = ReadFile(StrCat("/proc/self/fd/", file.get())).value_or("");
  if (answer.empty()) return absl::NotFoundError("it gave no answer");
  if (WEXITSTATUS(status) != 0) return absl::FailedPreconditionError(answer);
  return answer;
}

void AnswerParent(const std::function<StatusOr<std::string>()>& work) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  std::signal(SIGALRM, SIG_DFL);
  const StatusOr<std::string> result = work();
  const std::string answer = result.value_or(std::string(result.status().message()));
  const bool written = write(kAnswerDescriptor, answer.data(), answer.size()) == std::ssize(answer);
  _exit(written && result.ok() ? 0 : 1);
}

}  // namespace pixmill
