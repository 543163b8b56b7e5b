#include "server/device/child.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>
#include <optional>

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

// Waits for the child to end, and gives its exit status.
StatusOr<int> ExitStatusOf(pid_t child) {
  int status = 0;
  if (child < 0 || TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) < 0) {
    return absl::NotFoundError("it did not start");
  }
  if (!WIFSIGNALED(status)) return WEXITSTATUS(status);
  const int signal = WTERMSIG(status);
  if (signal == SIGALRM) return absl::DeadlineExceededError("it has hung");
  const std::string message = StrCat("it was ended by signal ", signal);
  return signal == SIGKILL ? absl::UnavailableError(message) : absl::InternalError(message);
}

// Repeats a send() or a recv() until all the bytes have gone; false if the other end has closed.
template <typename Transfer>
bool TransferAll(Transfer transfer, int socket, void* bytes, size_t size) {
  for (size_t done = 0; done < size;) {
    const ssize_t more = TEMP_FAILURE_RETRY(
        transfer(socket, static_cast<char*>(bytes) + done, size - done, MSG_NOSIGNAL));
    if (more <= 0) return false;
    done += more;
  }
  return true;
}

bool SendText(int socket, std::string text) {
  size_t size = text.size();
  return TransferAll(send, socket, &size, sizeof(size)) &&
         TransferAll(send, socket, text.data(), size);
}

std::optional<std::string> ReceiveText(int socket) {
  size_t size = 0;
  if (!TransferAll(recv, socket, &size, sizeof(size))) return std::nullopt;
  std::string text(size, '\0');
  if (!TransferAll(recv, socket, text.data(), size)) return std::nullopt;
  return text;
}

}  // namespace

StatusOr<std::string> AskChild(const std::filesystem::path& program,
                               std::vector<std::string> words) {
  const Descriptor file(memfd_create("answer", MFD_CLOEXEC));
  ASSIGN_OR_RETURN(const int status, ExitStatusOf(Spawn(program, std::move(words), file.get())));
  std::string answer = ReadFile(StrCat("/proc/self/fd/", file.get())).value_or("");
  if (answer.empty()) return absl::NotFoundError("it gave no answer");
  if (status != 0) return absl::FailedPreconditionError(answer);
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

ServingChild::ServingChild(const std::filesystem::path& program, std::vector<std::string> words) {
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) return;
  socket_ = Descriptor(ends[0]);
  process_ = Spawn(program, std::move(words), Descriptor(ends[1]).get());
}

ServingChild::~ServingChild() {
  if (process_ < 0) return;
  kill(process_, SIGKILL);
  ExitStatusOf(process_).IgnoreError();
}

StatusOr<std::string> ServingChild::Ask(const std::string& question) {
  if (SendText(socket_.get(), question)) {
    if (std::optional<std::string> answer = ReceiveText(socket_.get())) return *std::move(answer);
  }
  socket_ = Descriptor();
  RETURN_IF_ERROR(ExitStatusOf(std::exchange(process_, -1)).status());
  return absl::NotFoundError("it gave no answer");
}

bool ServingChild::HasEnded() const {
  pollfd end{.fd = socket_.get(), .events = POLLIN};
  return process_ < 0 || poll(&end, 1, 0) != 0;
}

void ServeParent(const std::function<std::string(const std::string&)>& answer) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  // Or a linker that the driver starts would hide this process's end from the parent.
  fcntl(kAnswerDescriptor, F_SETFD, FD_CLOEXEC);
  while (const std::optional<std::string> question = ReceiveText(kAnswerDescriptor)) {
    if (!SendText(kAnswerDescriptor, answer(*question))) break;
  }
  _exit(0);
}

}  // namespace pixmill
