#include "client/cli/map_window.h"

#include <algorithm>

namespace pixmill::cli {

absl::Status Window::Run(const std::function<absl::Status()>& attempt) {
  const auto has_room = [this] { return running_ + 1 <= size_; };
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return refused_ == 0 && has_room(); });
  while (true) {
    const int64_t finished_before = finished_;
    ++running_;
    lock.unlock();
    absl::Status status = attempt();
    lock.lock();
    --running_;
    changed_.notify_all();
    if (!absl::IsResourceExhausted(status)) {
      ++finished_;
      size_ = std::min(largest_, size_ + 1 / size_);
      return status;
    }
    size_ = std::clamp<double>(running_, 1, size_);
    ++refused_;
    changed_.wait(lock, [&] { return finished_ > finished_before ? has_room() : running_ == 0; });
    --refused_;
    changed_.notify_all();
    if (finished_ == finished_before) {
      size_ = largest_;  // Others fill the daemon, and files would only wait for it one by one.
      return status;
    }
  }
}

}  // namespace pixmill::cli
