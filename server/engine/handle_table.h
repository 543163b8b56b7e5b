#pragma once

#include <functional>
#include <mutex>
#include <string>
#include <unordered_map>

#include "server/base/clock.h"
#include "server/engine/held_tensor.h"

namespace pixmill {

// Held tensors by their unguessable names. Another owner's is as good as unknown. Thread-safe.
class HandleTable {
 public:
  explicit HandleTable(int64_t max_handles) : max_handles_(max_handles) {}

  StatusOr<std::string> Add(const std::string& owner, const TensorDesc& desc,
                            std::shared_ptr<DeviceBlock> block);
  // The tensor stays valid after its handle is released. NOT_FOUND for an unknown handle.
  StatusOr<std::shared_ptr<HeldTensor>> Find(const std::string& owner, const std::string& handle);
  void Release(const std::string& owner, const std::string& handle);
  // Ends the handles that have not been in use since `time`, and those of lost devices.
  void Expire(Time time);
  void EndIfOwner(const std::function<bool(const std::string&)>& matches);

  int64_t size() const;

 private:
  struct Entry {
    std::string owner;
    std::shared_ptr<HeldTensor> tensor;
    Time last_use;
  };

  const int64_t max_handles_;
  mutable std::mutex mutex_;
  std::unordered_map<std::string, Entry> entries_;
};

}  // namespace pixmill
