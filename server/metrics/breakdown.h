#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <set>
#include <shared_mutex>
#include <string>
#include <string_view>
#include <vector>

#include "server/base/clock.h"
#include "server/base/status.h"

namespace prometheus {
class Registry;
}

namespace pixmill {

// What one request came to.
struct RequestTotals {
  absl::StatusCode code = absl::StatusCode::kOk;
  Duration duration{};
  Duration device_time{};
  Duration codec_time{};
  // Those that succeeded.
  int64_t items = 0;
  // Only its cost counts, since its client will send it again.
  bool is_trial = false;
};

// The bounds of every histogram of seconds.
std::vector<double> LatencyBuckets();

// The series pixmill_LABEL_*: requests, latency and cost, for each value of one label. Only values
// that the daemon has declared become series, so no client can add any. Thread-safe.
class Breakdown {
 public:
  static constexpr size_t kMostNames = 100;
  // For the names past that.
  static constexpr char kOther[] = "(other)";
  // For a value that was not declared.
  static constexpr char kUnknown[] = "(unknown)";

  // The `fixed` values always have series. `registry` must outlive it.
  Breakdown(prometheus::Registry& registry, const std::string& label,
            const std::vector<std::string>& fixed);
  ~Breakdown();
  Breakdown(const Breakdown&) = delete;
  Breakdown& operator=(const Breakdown&) = delete;

  // Declares these, and drops the series of former names that are not among them.
  void SetNames(const std::set<std::string>& names);
  void Count(std::string_view value, const RequestTotals& request);

 private:
  struct Families;
  class Row;
  using Rows = std::map<std::string, std::shared_ptr<Row>, std::less<>>;

  const std::unique_ptr<Families> families_;
  std::shared_mutex mutex_;
  Rows fixed_;
  Rows named_;
  // Null unless some names share it.
  std::shared_ptr<Row> other_;
};

}  // namespace pixmill
