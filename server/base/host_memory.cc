#include "server/base/host_memory.h"

#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <string>

namespace pixmill {

int64_t UsableMemory() {
  int64_t bytes = int64_t{sysconf(_SC_PHYS_PAGES)} * sysconf(_SC_PAGESIZE);
  const auto lower_to = [&](const std::filesystem::path& file) {
    if (int64_t limit = 0; std::ifstream(file) >> limit) bytes = std::min(bytes, limit);
  };
  std::filesystem::path group = "/sys/fs/cgroup";
  lower_to(group / "memory/memory.limit_in_bytes");  // Version 1, as a container sees it.
  lower_to(group / "memory.max");
  std::ifstream groups("/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    if (!line.starts_with("0::/")) continue;
    for (const auto& part : std::filesystem::path(line.substr(4))) {
      lower_to((group /= part) / "memory.max");
    }
  }
  return bytes;
}

}  // namespace pixmill
