#include "server/device/pocl.h"

#include <fcntl.h>
#include <spdlog/spdlog.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include <cstdlib>
#include <filesystem>

#include "server/base/descriptor.h"

namespace pixmill {
namespace {

namespace fs = std::filesystem;

// A build writes about half of this.
constexpr off_t kRoomForABuild = 4 << 20;

std::string Variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

// As PoCL chooses it.
fs::path CacheFolder() {
  if (const std::string given = Variable("POCL_CACHE_DIR"); !given.empty()) return given;
  if (const std::string cache = Variable("XDG_CACHE_HOME"); !cache.empty()) {
    return cache + "/pocl/kcache";
  }
  const std::string home = Variable("HOME");
  return home.empty() ? "/tmp/pocl/kcache" : home + "/.cache/pocl/kcache";
}

// Empty if there is none. It makes no folder, since the host may have no PoCL.
std::string FaultOf(const fs::path& folder) {
  std::error_code error;
  fs::path existing = fs::absolute(folder, error);
  while (existing.has_relative_path() && !fs::exists(existing, error)) {
    existing = existing.parent_path();
  }
  std::string name = existing / "pixmill-XXXXXX";
  const Descriptor file(mkostemp(name.data(), O_CLOEXEC));
  if (file.get() < 0) return std::generic_category().message(errno);
  unlink(name.c_str());
  if (const int failure = posix_fallocate(file.get(), 0, kRoomForABuild)) {
    return std::generic_category().message(failure);
  }
  struct statvfs disk {};
  const bool noexec = fstatvfs(file.get(), &disk) == 0 && (disk.f_flag & ST_NOEXEC) != 0;
  return noexec ? "Mounted noexec" : "";
}

// The daemon runs what it finds there, so nobody else may have made the folder or can write to it.
bool MakePrivateFolder(const fs::path& folder) {
  mkdir(folder.c_str(), S_IRWXU);
  struct stat found {};
  return lstat(folder.c_str(), &found) == 0 && S_ISDIR(found.st_mode) &&
         found.st_uid == geteuid() && (found.st_mode & (S_IWGRP | S_IWOTH)) == 0;
}

}  // namespace

void PreparePocl() {
  // Otherwise PoCL compiles each kernel again at its first launch, holding up every queue.
  setenv("POCL_WORK_GROUP_SPECIALIZATION", "0", /*replace=*/0);

  const fs::path usual = CacheFolder();
  const std::string fault = FaultOf(usual);
  if (fault.empty()) return;
  const std::string temporary = Variable("TMPDIR");
  const fs::path spare =
      fs::path(temporary.empty() ? "/tmp" : temporary) / StrCat("pixmill-pocl-", geteuid());
  if (!MakePrivateFolder(spare) || !FaultOf(spare).empty()) return;
  setenv("POCL_CACHE_DIR", spare.c_str(), /*replace=*/1);
  spdlog::info("{} cannot hold kernels ({}), so PoCL, if it is used, keeps them in {}",
               usual.string(), fault, spare.string());
}

Status CheckPoclCache() {
  const fs::path folder = CacheFolder();
  const std::string fault = FaultOf(folder);
  if (fault.empty()) return OkStatus();
  return absl::UnavailableError(
      StrCat("PoCL cannot keep kernels in ", folder.string(), " (", fault,
             "); put that right, or set POCL_CACHE_DIR to another folder"));
}

}  // namespace pixmill
