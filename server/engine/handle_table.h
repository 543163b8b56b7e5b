#pragma once

#include <mutex>
#include <string>
#include <unordered_map>

#include "server/plan/plan.h"

namespace pixmill {

// Held tensors by their unguessable names. Thread-safe.
class HandleTable {
 public:
  std::string Add(const TensorDesc& desc, std::shared_ptr<DeviceBlock> block);
  // The tensor stays valid after its handle is released. NOT_FOUND for an unknown handle.
  StatusOr<Tensor> Find(const std::string& handle) const;
  void Release(const std::string& handle);
  int64_t size() const;

 private:
  mutable std::mutex mutex_;
  std::unordered_map<std::string, Tensor> tensors_;
};

}  // namespace pixmill
