#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>

namespace pixmill {

class DeviceBlock;

// What has been computed from one held tensor alone, such as transformed weights. It belongs to the
// handle, and is freed with it. Thread-safe.
class DerivedTensors {
 public:
  // Null if there is none.
  std::shared_ptr<DeviceBlock> Find(const std::string& key) const {
    const std::lock_guard lock(mutex_);
    const auto found = blocks_.find(key);
    return found == blocks_.end() ? nullptr : found->second;
  }

  // The block must have been filled. Of two with one key, the first stays.
  void Add(const std::string& key, std::shared_ptr<DeviceBlock> block) {
    const std::lock_guard lock(mutex_);
    if (blocks_.size() < kMaxForms) blocks_.emplace(key, std::move(block));
  }

 private:
  // Any further forms are computed by each request that needs them.
  static constexpr size_t kMaxForms = 4;

  mutable std::mutex mutex_;
  std::map<std::string, std::shared_ptr<DeviceBlock>> blocks_;
};

}  // namespace pixmill
