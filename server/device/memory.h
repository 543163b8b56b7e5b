// A device's memory: slabs for held tensors and a workspace per queue, under one cap.
#pragma once

#include <atomic>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <vector>

#include "server/base/range_allocator.h"
#include "server/device/driver_watch.h"
#include "server/device/opencl.h"

namespace pixmill {

class DeviceMemory;

struct Slab {
  cl::Buffer buffer;
  RangeAllocator ranges;
  // OpenCL lets one queue at a time write to a buffer. Guarded by DeviceMemory::write_order().
  cl::Event last_write;
};

// Part of a slab, given back when the last owner lets go.
class DeviceBlock {
 public:
  DeviceBlock(std::shared_ptr<DeviceMemory> memory, Slab* slab, int64_t offset, int64_t size)
      : memory_(std::move(memory)), slab_(slab), offset_(offset), size_(size) {}
  // Bytes that are not this block's to give back. `owner` keeps them.
  DeviceBlock(std::shared_ptr<DeviceMemory> memory, Slab* slab, int64_t offset,
              std::shared_ptr<void> owner)
      : memory_(std::move(memory)), slab_(slab), offset_(offset), owner_(std::move(owner)) {}
  ~DeviceBlock();
  DeviceBlock(const DeviceBlock&) = delete;
  DeviceBlock& operator=(const DeviceBlock&) = delete;

  const DeviceMemory* memory() const { return memory_.get(); }
  Slab* slab() const { return slab_; }
  int64_t offset() const { return offset_; }

  // From `start` on. `owner` must keep this block alive.
  std::shared_ptr<DeviceBlock> Part(int64_t start, std::shared_ptr<void> owner) const {
    return std::make_shared<DeviceBlock>(memory_, slab_, offset_ + start, std::move(owner));
  }
  bool StartsWhere(const DeviceBlock& other) const {
    return slab_ == other.slab_ && offset_ == other.offset_;
  }

 private:
  std::shared_ptr<DeviceMemory> memory_;
  Slab* slab_;
  int64_t offset_;
  int64_t size_ = 0;
  std::shared_ptr<void> owner_;
};

// Within one device. The two ranges do not overlap.
struct BlockCopy {
  std::shared_ptr<DeviceBlock> from;
  std::shared_ptr<DeviceBlock> to;
  int64_t bytes = 0;
};

// Grows on demand and keeps what it has, so a warm device creates no buffers. What lies unused is
// given up only when the cap or the driver leaves no room. Thread-safe.
class DeviceMemory : public std::enable_shared_from_this<DeviceMemory> {
 public:
  struct Caps {
    int64_t total_bytes = 0;
    int64_t held_bytes = 0;
    int64_t buffer_bytes = 0;
  };
  struct Usage {
    int64_t workspace_bytes = 0;
    int64_t slab_bytes = 0;
    int64_t held_bytes = 0;
  };

  DeviceMemory(cl::Context context, cl::CommandQueue maintenance_queue, const Caps& caps,
               int queues)
      : context_(std::move(context)),
        maintenance_queue_(std::move(maintenance_queue)),
        caps_(caps),
        workspaces_(queues) {}

  // `bytes` includes any padding. RESOURCE_EXHAUSTED when it does not fit just now.
  StatusOr<std::shared_ptr<DeviceBlock>> Allocate(int64_t bytes);

  // The queue's workspace, at least this large, until ReleaseWorkspace().
  StatusOr<cl::Buffer> AcquireWorkspace(int queue, int64_t bytes);
  void ReleaseWorkspace(int queue);

  // Nothing in it can be trusted, or is worth waiting for.
  void MarkLost() { watch_->MarkLost(); }
  bool lost() const { return watch_->lost() || closed_; }
  // Gives everything back to the driver once no queue is left, although blocks may live on.
  void Close();

  const Caps& caps() const { return caps_; }
  Usage usage() const;
  // For every call that makes, frees or copies memory outside a batch.
  const std::shared_ptr<DriverWatch>& watch() const { return watch_; }
  std::mutex& write_order() { return write_order_; }

 private:
  friend class DeviceBlock;

  struct Workspace {
    cl::Buffer buffer;
    int64_t bytes = 0;
    bool in_use = false;
  };

  int64_t Room() const { return caps_.total_bytes - usage_.workspace_bytes - usage_.slab_bytes; }
  // The driver may hang, so these call it without the lock.
  StatusOr<cl::Buffer> AskDriver(int64_t bytes, int64_t& account,
                                 std::unique_lock<std::mutex>& lock);
  void DropUnused(bool workspaces_too, std::unique_lock<std::mutex>& lock);
  // A buffer of `bytes` if there is room, else of `least`. `bytes` is set to which, and is added
  // to `account`.
  StatusOr<cl::Buffer> NewBuffer(int64_t least, int64_t& bytes, int64_t& account,
                                 std::unique_lock<std::mutex>& lock);
  Status AddSlab(int64_t least, std::unique_lock<std::mutex>& lock);

  cl::Context context_;
  cl::CommandQueue maintenance_queue_;
  const Caps caps_;
  mutable std::mutex mutex_;
  std::vector<std::unique_ptr<Slab>> slabs_;
  std::vector<Workspace> workspaces_;
  Usage usage_;
  bool adding_slab_ = false;
  std::condition_variable slab_added_;
  const std::shared_ptr<DriverWatch> watch_ = std::make_shared<DriverWatch>();
  std::mutex write_order_;
  // Apart from a loss, so that a clean exit leaves no thread behind in the driver.
  std::atomic<bool> closed_ = false;
};

}  // namespace pixmill
