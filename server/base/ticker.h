#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>

#include "server/base/clock.h"

namespace pixmill {

// Runs a task on a thread of its own, once a period, until it is destroyed.
class Ticker {
 public:
  Ticker(Duration period, std::function<void()> task);
  ~Ticker();
  Ticker(const Ticker&) = delete;
  Ticker& operator=(const Ticker&) = delete;

  // Runs the task now, or again once it has ended.
  void RunNow();

 private:
  std::mutex mutex_;
  std::condition_variable wake_;
  bool poked_ = false;
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace pixmill
