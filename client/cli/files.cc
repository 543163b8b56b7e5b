#include "client/cli/files.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <filesystem>
#include <random>
#include <system_error>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"

namespace pixmill::cli {
namespace {

constexpr char kMarkAttribute[] = "user.pixmill.result";

// The functions below return an errno, or 0.

int ReadAll(int fd, size_t enough, std::string& bytes) {
  std::array<char, 1 << 16> block{};
  while (bytes.size() < enough) {
    const ssize_t count = read(fd, block.data(), block.size());
    if (count == 0) return 0;
    if (count < 0 && errno != EINTR) return errno;
    if (count > 0) bytes.append(block.data(), count);
  }
  return 0;
}

int WriteAll(int fd, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = write(fd, bytes.data(), bytes.size());
    if (count < 0 && errno != EINTR) return errno;
    if (count > 0) bytes.remove_prefix(count);
  }
  return 0;
}

int WriteInPlace(const std::string& path, std::string_view bytes) {
  const int fd = open(path.c_str(), O_WRONLY | O_CLOEXEC);
  if (fd < 0) return errno;
  const int error = WriteAll(fd, bytes);
  close(fd);
  return error;
}

// `old` describes the file being replaced, if any.
int WriteBesideAndRename(const std::filesystem::path& path, std::string_view bytes,
                         std::string_view mark, const struct stat* old) {
  const auto draft = path.parent_path() / absl::StrCat(".pixmill-", std::random_device()());
  // Nameless until it is whole, where the system can, so that a kill leaves nothing behind.
  const bool can_name_later = access("/proc/self/fd", X_OK) == 0;
  const auto folder = path.parent_path() / ".";
  int fd = can_name_later ? open(folder.c_str(), O_WRONLY | O_TMPFILE | O_CLOEXEC, 0666) : -1;
  const bool nameless = fd >= 0;
  if (!nameless) fd = open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  if (fd < 0) return errno;
  // Not every file system can do these two.
  if (!mark.empty()) fsetxattr(fd, kMarkAttribute, mark.data(), mark.size(), 0);
  if (old != nullptr) fchmod(fd, old->st_mode & ACCESSPERMS);
  int error = WriteAll(fd, bytes);
  if (error == 0 && fsync(fd) != 0) error = errno;
  if (error == 0 && nameless &&
      linkat(AT_FDCWD, absl::StrCat("/proc/self/fd/", fd).c_str(), AT_FDCWD, draft.c_str(),
             AT_SYMLINK_FOLLOW) != 0) {
    error = errno;
  }
  if (close(fd) != 0 && error == 0) error = errno;
  if (error == 0 && rename(draft.c_str(), path.c_str()) != 0) error = errno;
  if (error != 0) unlink(draft.c_str());
  return error;
}

std::string Failure(const char* verb, const std::string& path, int error) {
  return absl::StrCat("cannot ", verb, " ", path, ": ", std::generic_category().message(error));
}

absl::StatusOr<std::string> ReadFrom(int fd, const std::string& name, size_t enough) {
  std::string bytes;
  const int error = ReadAll(fd, enough, bytes);
  if (error != 0) return absl::InvalidArgumentError(Failure("read", name, error));
  return bytes;
}

}  // namespace

std::string NamedFile::Extension() const { return format.empty() ? ExtensionOf(path) : format; }

absl::StatusOr<std::string> ReadFile(const std::string& path, size_t enough) {
  if (path == kStandardStream) {
    static const auto kInput = ReadFrom(STDIN_FILENO, "standard input", SIZE_MAX);
    return kInput;
  }
  const int fd = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (fd < 0) return absl::InvalidArgumentError(Failure("read", path, errno));
  auto bytes = ReadFrom(fd, path, enough);
  close(fd);
  return bytes;
}

absl::Status WriteFile(const std::string& path, std::string_view bytes, std::string_view mark) {
  struct stat old {};
  int error = 0;
  if (path == kStandardStream) {
    error = WriteAll(STDOUT_FILENO, bytes);
  } else if (stat(path.c_str(), &old) != 0) {
    error = WriteBesideAndRename(path, bytes, mark, nullptr);
  } else if (S_ISREG(old.st_mode)) {
    std::error_code unresolved;
    const auto target = std::filesystem::canonical(path, unresolved);  // A link stays a link.
    error = unresolved ? unresolved.value() : WriteBesideAndRename(target, bytes, mark, &old);
  } else {
    error = WriteInPlace(path, bytes);  // A pipe or a device must not be replaced.
  }
  return error == 0 ? absl::OkStatus() : absl::UnknownError(Failure("write", path, error));
}

std::string MarkOf(const std::string& path) {
  std::string mark(64, '\0');
  const ssize_t size = getxattr(path.c_str(), kMarkAttribute, mark.data(), mark.size());
  mark.resize(size < 0 ? 0 : size);
  return mark;
}

std::string ExtensionOf(const std::string& path) {
  return absl::AsciiStrToLower(std::filesystem::path(path).extension().string());
}

}  // namespace pixmill::cli
