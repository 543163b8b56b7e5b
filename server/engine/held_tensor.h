#pragma once

#include <mutex>
#include <optional>
#include <vector>

#include "server/plan/plan.h"

namespace pixmill {

class DeviceMemory;
class Fleet;
struct DeviceWorker;

// A tensor that never changes, with a copy on each device that has needed it. Thread-safe.
class HeldTensor {
 public:
  // From a block on a device, or from dense bytes on the host, which outlast any device.
  explicit HeldTensor(Tensor tensor);

  const TensorDesc& desc() const { return original_.desc; }
  // If it was made from them.
  const std::optional<HostBytes>& host() const { return original_.host; }
  // Whether the devices that had it are all lost.
  bool lost() const;

  // Nothing if that device has no copy yet.
  std::optional<Tensor> On(const DeviceMemory& memory) const;
  // On any device that works.
  std::optional<Tensor> Anywhere() const;
  // Blocks. Makes the worker's copy if there is room to spare, or else gives bytes on the host.
  StatusOr<Tensor> BringTo(const DeviceWorker& worker, const Fleet& fleet);

 private:
  void AddCopy(std::shared_ptr<DeviceBlock> block);

  Tensor original_;  // Without its block.
  std::mutex bringing_;
  mutable std::mutex mutex_;
  std::vector<Tensor> copies_;
};

}  // namespace pixmill
