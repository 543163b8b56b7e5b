#pragma once

#include <list>
#include <mutex>

#include "server/base/clock.h"

namespace pixmill {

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

  // Time::max() if nobody is inside.
  Time oldest() const {
    const std::lock_guard lock(mutex_);
    return starts_.empty() ? Time::max() : starts_.front();
  }

 private:
  mutable std::mutex mutex_;
  std::list<Time> starts_;
};

}  // namespace pixmill
