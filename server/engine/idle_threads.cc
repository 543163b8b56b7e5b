#include "server/engine/idle_threads.h"

#include <thread>
#include <utility>

namespace pixmill {

std::function<void()> IdleThreads::Wait(std::unique_lock<std::mutex>& lock, Time poll_until,
                                        Time wake_at) {
  Waiter waiter;
  waiters_.push_back(&waiter);
  // Waking a sleeping core and refilling its caches takes longer than a small batch does.
  if (Clock::now() < poll_until) {
    poller_ = &waiter;
    lock.unlock();
    while (!waiter.woken && poller_ == &waiter && Clock::now() < poll_until) {
      std::this_thread::yield();
    }
    lock.lock();
    if (poller_ == &waiter) poller_ = nullptr;
  }
  const auto woken = [&] { return waiter.woken.load(); };
  if (wake_at != Time::max()) {
    waiter.wake.wait_until(lock, wake_at, woken);
  } else {
    waiter.wake.wait(lock, woken);
  }
  std::erase(waiters_, &waiter);
  return std::move(waiter.handed);
}

void IdleThreads::WakeOne() {
  if (waiters_.empty()) return;
  waiters_.back()->woken = true;
  waiters_.back()->wake.notify_one();
  waiters_.pop_back();
}

void IdleThreads::WakeAll() {
  while (!waiters_.empty()) WakeOne();
}

bool IdleThreads::TryHandToPoller(std::function<void()>& function) {
  Waiter* const poller = poller_;
  if (poller == nullptr || poller->woken) return false;
  std::erase(waiters_, poller);
  poller->handed = std::move(function);
  poller->woken = true;
  return true;
}

}  // namespace pixmill
