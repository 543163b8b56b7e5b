#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "server/base/host_bytes.h"
#include "server/base/range_allocator.h"
#include "server/device/driver_watch.h"
#include "server/device/opencl.h"

namespace pixmill {

// Host memory that the device can transfer at bus speed. When the pool is full the heap serves
// instead, so that a slow reader of one response holds up nobody else. Thread-safe; what it hands
// out keeps it alive.
class PinnedPool : public std::enable_shared_from_this<PinnedPool> {
 public:
  PinnedPool(cl::Context context, cl::CommandQueue queue, std::shared_ptr<DriverWatch> watch,
             int64_t max_bytes)
      : context_(std::move(context)),
        queue_(std::move(queue)),
        watch_(std::move(watch)),
        max_bytes_(max_bytes) {}
  ~PinnedPool();
  PinnedPool(const PinnedPool&) = delete;
  PinnedPool& operator=(const PinnedPool&) = delete;

  // Uninitialised.
  StatusOr<HostBytes> Allocate(int64_t bytes);

  int64_t reserved_bytes() const;

 private:
  struct Chunk {
    cl::Buffer buffer;
    uint8_t* data;
    RangeAllocator ranges;
  };

  // Adds a chunk with room for `bytes`, if it can. Pinning is slow, so it lets go of the lock.
  bool Grow(int64_t bytes, std::unique_lock<std::mutex>& lock);

  cl::Context context_;
  cl::CommandQueue queue_;
  const std::shared_ptr<DriverWatch> watch_;
  const int64_t max_bytes_;
  mutable std::mutex mutex_;
  std::vector<std::unique_ptr<Chunk>> chunks_;
  int64_t reserved_bytes_ = 0;
  bool growing_ = false;
};

}  // namespace pixmill
