#include "server/base/thread_pool.h"

#include <sched.h>

#include <algorithm>
#include <fstream>

namespace pixmill {

ThreadPool::ThreadPool(int threads) {
  threads_.reserve(threads);
  for (int i = 0; i < threads; ++i) threads_.emplace_back([this] { Work(); });
}

ThreadPool::~ThreadPool() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  wake_.notify_all();
  for (std::thread& thread : threads_) thread.join();
}

void ThreadPool::Post(std::function<void()> task) {
  // Notifying under the lock keeps the pool alive until this call is done with it.
  const std::lock_guard lock(mutex_);
  tasks_.push_back(std::move(task));
  wake_.notify_one();
}

void ThreadPool::Work() {
  while (true) {
    std::unique_lock lock(mutex_);
    wake_.wait(lock, [this] { return stopping_ || !tasks_.empty(); });
    if (tasks_.empty()) return;
    const std::function<void()> task = std::move(tasks_.front());
    tasks_.pop_front();
    lock.unlock();
    task();
  }
}

int UsableCores() {
  cpu_set_t cores;
  int64_t count = sched_getaffinity(0, sizeof(cores), &cores) == 0
                      ? CPU_COUNT(&cores)
                      : std::thread::hardware_concurrency();
  // A container's quota.
  if (int64_t quota = 0, period = 0;
      std::ifstream("/sys/fs/cgroup/cpu.max") >> quota >> period && period > 0) {
    count = std::min(count, (quota + period - 1) / period);
  }
  return static_cast<int>(std::max<int64_t>(count, 1));
}

}  // namespace pixmill
