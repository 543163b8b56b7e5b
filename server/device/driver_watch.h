#pragma once

#include <atomic>
#include <future>
#include <list>
#include <mutex>
#include <thread>

#include "server/base/clock.h"
#include "server/base/status.h"

namespace pixmill {

inline Status DeviceLost() { return absl::UnavailableError("the device was lost"); }

// Who is inside one context's driver, and since when, so that a hang shows. Thread-safe.
class DriverWatch {
 public:
  // A thread is inside for as long as this lives.
  class Visit {
   public:
    explicit Visit(DriverWatch& watch) : watch_(watch) {
      const std::lock_guard lock(watch_.mutex_);
      start_ = watch_.starts_.insert(watch_.starts_.end(), Clock::now());
    }
    ~Visit() {
      const std::lock_guard lock(watch_.mutex_);
      watch_.starts_.erase(start_);
    }
    Visit(const Visit&) = delete;
    Visit& operator=(const Visit&) = delete;

   private:
    DriverWatch& watch_;
    std::list<Time>::iterator start_;
  };

  // Gives what `call` returns, a Status or a StatusOr, or UNAVAILABLE once the device is lost or
  // the call has hung. The call has a thread of its own, which is then left behind, so it must own
  // all that it uses.
  template <typename Call>
  auto Await(Call call) -> decltype(call()) {
    const Visit visit(*this);
    const Time start = Clock::now();
    const auto task = std::make_shared<std::packaged_task<decltype(call())()>>(std::move(call));
    auto result = task->get_future();
    std::thread thread;
    try {
      thread = std::thread([task] { (*task)(); });
    } catch (const std::system_error&) {  // The host has no thread to spare.
      (*task)();
      return result.get();
    }
    while (result.wait_for(kLossCheckPeriod) != std::future_status::ready) {
      // The caller may be the very thread that would notice the hang.
      if (Clock::now() - start > hang_time_.load()) gave_up_ = true;
      if (!lost() && !gave_up_) continue;
      thread.detach();
      return DeviceLost();
    }
    thread.join();
    return result.get();
  }

  void set_hang_time(Duration time) { hang_time_ = time; }

  // Time::max() if nobody is inside.
  Time oldest() const {
    if (gave_up_) return Time::min();
    const std::lock_guard lock(mutex_);
    return starts_.empty() ? Time::max() : starts_.front();
  }

  void MarkLost() { lost_ = true; }
  bool lost() const { return lost_; }

 private:
  static constexpr std::chrono::milliseconds kLossCheckPeriod{100};

  mutable std::mutex mutex_;
  std::list<Time> starts_;
  std::atomic<bool> lost_ = false;
  std::atomic<bool> gave_up_ = false;
  std::atomic<Duration> hang_time_ = Duration::max();
};

}  // namespace pixmill
