// Plans that have been made before.
#pragma once

#include <atomic>
#include <memory>
#include <string>

#include "pixmill/v1/service.pb.h"
#include "server/base/lru_cache.h"
#include "server/plan/planner.h"

namespace pixmill {

// Thread-safe. It holds no client's tensors, and nothing on a device.
class PlanCache {
 public:
  // A photo's resize takes about 20 KB for each size of photo.
  explicit PlanCache(int64_t max_bytes) : graphs_(max_bytes / 7), drafts_(max_bytes / 7 * 6) {}

  // The same for requests with equal steps, outputs and names of inputs, while it is remembered.
  // No two others ever have the same.
  uint64_t GraphNumber(const v1::RunRequest& request, const std::vector<std::string>& input_names);

  std::shared_ptr<const Planner::Draft> Find(const std::string& key);
  void Add(std::string key, std::shared_ptr<const Planner::Draft> draft);

  // How many times Find() has had a plan, and has had none.
  int64_t hits() const { return hits_; }
  int64_t misses() const { return misses_; }

 private:
  LruCache<uint64_t> graphs_;
  LruCache<Planner::Draft> drafts_;
  std::atomic<uint64_t> next_graph_ = 0;
  std::atomic<int64_t> hits_ = 0;
  std::atomic<int64_t> misses_ = 0;
};

}  // namespace pixmill
