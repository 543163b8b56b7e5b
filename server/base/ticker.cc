#include "server/base/ticker.h"

namespace pixmill {

Ticker::Ticker(Duration period, std::function<void()> task)
    : thread_([this, period, task = std::move(task)] {
        std::unique_lock lock(mutex_);
        while (true) {
          wake_.wait_for(lock, period, [this] { return poked_ || stopping_; });
          if (stopping_) return;
          poked_ = false;
          lock.unlock();
          task();
          lock.lock();
        }
      }) {}

Ticker::~Ticker() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  wake_.notify_one();
  thread_.join();
}

void Ticker::RunNow() {
  const std::lock_guard lock(mutex_);
  poked_ = true;
  wake_.notify_one();
}

}  // namespace pixmill
