#include "server/engine/fair_pool.h"

#include <algorithm>
#include <numeric>
#include <utility>

namespace pixmill {

void FairPool::Post(const Flow& flow, int64_t bytes, std::function<void()> task) {
  // Posting under the lock keeps the pool alive until this call is done with it.
  const std::lock_guard lock(mutex_);
  const auto level = static_cast<size_t>(flow.priority);
  waiting_[level].emplace(order_.Join(flow, bytes), Task{level, bytes, std::move(task)});
  StartNext();
}

void FairPool::StartNext() {
  if (std::optional<Task> next = TakeNext()) {
    threads_.Post([this, first = *std::move(next)]() mutable { Work(std::move(first)); });
  }
}

bool FairPool::MayStart(size_t level) const {
  const int all = std::accumulate(running_.begin(), running_.end(), 0);
  const int lower = std::accumulate(running_.begin(), running_.begin() + level, 0);
  return all < size_ || (lower > 0 && running_[level] == 0 && all < threads_.size());
}

std::optional<FairPool::Task> FairPool::TakeNext() {
  std::map<FairOrder::Turn, Task>* next = nullptr;
  size_t count = 0;
  for (size_t level = 0; level < waiting_.size(); ++level) {
    auto& tasks = waiting_[level];
    count += tasks.size();
    if (tasks.empty() || !MayStart(level)) continue;
    if (next == nullptr || order_.Before(tasks.begin()->first, next->begin()->first)) next = &tasks;
  }
  if (next == nullptr) return std::nullopt;
  auto node = next->extract(next->begin());
  order_.Serve(node.key(), node.mapped().bytes, 1);
  if (count == 1) order_.Reset();
  ++running_[node.mapped().level];
  return std::move(node.mapped());
}

void FairPool::Work(Task task) {
  while (true) {
    std::exchange(task.run, nullptr)();
    const std::lock_guard lock(mutex_);
    --running_[task.level];
    std::optional<Task> next = TakeNext();
    if (!next) return;
    task = *std::move(next);
    // The task may have left a priority without a thread, and that one may have a spare.
    StartNext();
  }
}

}  // namespace pixmill
