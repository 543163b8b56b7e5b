#include "server/engine/fair_pool.h"

namespace pixmill {

void FairPool::Post(const Flow& flow, int64_t bytes, std::function<void()> task) {
  // Posting under the lock keeps the pool alive until this call is done with it.
  const std::lock_guard lock(mutex_);
  waiting_[static_cast<size_t>(flow.priority)].emplace(order_.Join(flow, bytes),
                                                       Task{bytes, std::move(task)});
  threads_.Post([this] { TakeNext().run(); });
}

FairPool::Task FairPool::TakeNext() {
  const std::lock_guard lock(mutex_);
  auto* next = &waiting_.front();
  size_t count = 0;
  for (auto& tasks : waiting_) {
    count += tasks.size();
    if (tasks.empty()) continue;
    if (next->empty() || order_.Before(tasks.begin()->first, next->begin()->first)) next = &tasks;
  }
  auto node = next->extract(next->begin());
  order_.Serve(node.key(), node.mapped().bytes, 1);
  if (count == 1) order_.Settle();
  return std::move(node.mapped());
}

}  // namespace pixmill
