#pragma once

#include <chrono>
#include <map>
#include <mutex>
#include <optional>

#include "server/gateway/request_record.h"

namespace pixmill {

struct RequestLogOptions {
  // Zero means that no request is slow.
  Duration slow = std::chrono::seconds(1);
  // For each status, so that a flood of one kind of failure hides no other.
  int lines_per_second = 5;
};

// Logs the requests that failed or were slow, at a bounded rate; at the level debug, every request.
// Thread-safe.
class RequestLog {
 public:
  explicit RequestLog(const RequestLogOptions& options) : options_(options) {}

  void Write(const RequestRecord& record, const Status& status, Time now);

 private:
  struct Allowance {
    Time renewed;
    int lines_left = 0;
    int64_t skipped = 0;
  };

  // How many lines of this kind were skipped since the last. Unset if this one must be too.
  std::optional<int64_t> TakeLine(int kind, Time now);

  const RequestLogOptions options_;
  std::mutex mutex_;
  std::map<int, Allowance> allowances_;
};

}  // namespace pixmill
