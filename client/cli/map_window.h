// How many files `pixmill map` has in flight: as many as the daemon has room for.
#pragma once

#include <condition_variable>
#include <cstdint>
#include <functional>
#include <mutex>

#include "absl/status/status.h"

namespace pixmill::cli {

// Shrinks when the daemon is full, and grows back slowly.
class Window {
 public:
  explicit Window(int largest) : largest_(largest), size_(largest) {}

  // Calls `attempt` once there is room. If the daemon was full, calls it again when another has
  // made room by finishing. So RESOURCE_EXHAUSTED is returned only if that was not our own doing.
  absl::Status Run(const std::function<absl::Status()>& attempt);

 private:
  const double largest_;
  std::mutex mutex_;
  std::condition_variable changed_;
  double size_;
  int running_ = 0;
  int refused_ = 0;  // They go before any new file.
  int64_t finished_ = 0;
};

}  // namespace pixmill::cli
