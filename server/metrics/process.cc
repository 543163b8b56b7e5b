#include "server/metrics/process.h"

#include <sys/resource.h>
#include <unistd.h>

#include <filesystem>
#include <optional>
#include <string>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "server/base/files.h"

namespace pixmill {
namespace {

// Numbered as in proc(5).
enum StatField { kState = 3, kThreads = 20, kStartTicks = 22, kVirtualBytes = 23, kPages = 24 };

std::optional<double> NumberIn(const std::string& stat, StatField field) {
  // The program's name comes in brackets before the state, and may hold anything.
  const size_t name_end = stat.rfind(") ");
  if (name_end == std::string::npos) return std::nullopt;
  const std::vector<std::string> words = absl::StrSplit(stat.substr(name_end + 2), ' ');
  const size_t index = field - kState;
  double number = 0;
  if (index >= words.size() || !absl::SimpleAtod(words[index], &number)) return std::nullopt;
  return number;
}

std::optional<double> StartTime(const std::string& stat) {
  const std::optional<double> ticks = NumberIn(stat, kStartTicks);
  const std::string system = ReadFile("/proc/stat").value_or("");
  constexpr std::string_view kKey = "\nbtime ";
  const size_t found = system.find(kKey);
  if (!ticks || found == std::string::npos) return std::nullopt;
  return std::strtod(&system[found + kKey.size()], nullptr) +
         *ticks / static_cast<double>(sysconf(_SC_CLK_TCK));
}

std::optional<double> CountDescriptors() {
  std::error_code error;
  double count = -1;  // The listing has one of its own.
  for (std::filesystem::directory_iterator entry("/proc/self/fd", error);
       !error && entry != std::filesystem::end(entry); entry.increment(error)) {
    ++count;
  }
  return error ? std::nullopt : std::optional(count);
}

double SecondsOf(const timeval& time) {
  return static_cast<double>(time.tv_sec) + 1e-6 * static_cast<double>(time.tv_usec);
}

}  // namespace

std::vector<prometheus::MetricFamily> CollectProcessSeries() {
  using prometheus::MetricType;
  std::vector<prometheus::MetricFamily> families;
  const auto add = [&](const char* name, const char* help, std::optional<double> value,
                       MetricType type = MetricType::Gauge) {
    if (!value) return;
    prometheus::ClientMetric metric;
    metric.counter.value = metric.gauge.value = *value;
    families.push_back({.name = name, .help = help, .type = type, .metric = {metric}});
  };
  if (rusage usage{}; getrusage(RUSAGE_SELF, &usage) == 0) {
    add("process_cpu_seconds_total", "User and system CPU time.",
        SecondsOf(usage.ru_utime) + SecondsOf(usage.ru_stime), MetricType::Counter);
  }
  if (rlimit files{}; getrlimit(RLIMIT_NOFILE, &files) == 0) {
    add("process_max_fds", "The limit on open file descriptors.", files.rlim_cur);
  }
  add("process_open_fds", "Open file descriptors.", CountDescriptors());
  const std::string stat = ReadFile("/proc/self/stat").value_or("");
  if (const std::optional<double> pages = NumberIn(stat, kPages)) {
    add("process_resident_memory_bytes", "Resident memory.", *pages * getpagesize());
  }
  add("process_virtual_memory_bytes", "Virtual memory.", NumberIn(stat, kVirtualBytes));
  add("process_threads", "Threads.", NumberIn(stat, kThreads));
  // Once, since the boot time moves when the clock is set, and that would look like a restart.
  static const std::optional<double> start_time = StartTime(stat);
  add("process_start_time_seconds", "When the process started, in seconds since 1970.", start_time);
  return families;
}

}  // namespace pixmill
