#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <vector>

#include "server/base/descriptor.h"
#include "server/base/limits.h"
#include "server/device/discovery.h"
#include "server/device/pinned_pool.h"
#include "server/device/queue.h"
#include "server/device/tuning.h"

namespace pixmill {

struct DeviceOptions {
  // 0 means the default for this kind of device.
  int queues = 0;
  Limits limits;
  ProgramCache::Options programs;
};

// FAILED_PRECONDITION, saying what it lacks, for a device that cannot run the kernels.
StatusOr<DeviceTraits> TraitsOf(const DeviceInfo& info, const TuningTable& tuning);

// One device's context, with the queues, memory and programs that belong to it.
class Device {
 public:
  static StatusOr<std::unique_ptr<Device>> Open(const DeviceInfo& info, const TuningTable& tuning,
                                                const DeviceOptions& options);
  Device() = default;
  ~Device();
  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;

  const DeviceInfo& info() const { return info_; }
  const DeviceTraits& traits() const { return traits_; }
  DeviceMemory& memory() { return *memory_; }
  PinnedPool& pinned() { return *pinned_; }
  ProgramCache& programs() { return *programs_; }
  HostAllocator host_allocator() const;

  // Each is for one thread at a time.
  std::vector<Queue>& queues() { return queues_; }
  // For urgent work while long work holds the others.
  Queue& spare_queue() { return *spare_queue_; }

  // Blocking copies, from any thread, that do not wait behind batches.
  Status Write(const DeviceBlock& block, int64_t offset, const HostBytes& bytes);
  Status Read(const DeviceBlock& block, int64_t offset, const HostBytes& bytes);
  // In this order.
  Status Copy(std::vector<BlockCopy> copies);

  // Makes a block of the GPU's memory that another process has exported. The memory stays for as
  // long as the block does, whatever becomes of that process. Needs DeviceInfo::imports_memory.
  // Blocks.
  StatusOr<std::shared_ptr<DeviceBlock>> Import(Descriptor memory, int64_t size);

  // Lets the device transfer these bytes directly, for as long as the result lives. Blocks.
  // `owner` keeps them mapped, also for a driver that hangs. FAILED_PRECONDITION if the driver
  // would work on a copy of them.
  StatusOr<std::shared_ptr<void>> Pin(std::span<uint8_t> pages, std::shared_ptr<void> owner);
  // Whether the device still does simple work. It needs no new memory, so a full one passes.
  // Blocks.
  Status Test();
  // Whether a call outside a batch has taken so long that the driver must have hung.
  bool HasHung(Time now, Duration allowed) const;

 private:
  cl::Context context_;
  // For making memory and for tests, which must not wait behind batches.
  cl::CommandQueue maintenance_queue_;
  std::mutex test_mutex_;
  cl::Buffer test_buffer_;
  cl_uint test_pattern_ = 0x7069786d;
  std::atomic<bool> copies_host_memory_ = false;
  DeviceInfo info_;
  DeviceTraits traits_;
  std::shared_ptr<DeviceMemory> memory_;
  std::shared_ptr<PinnedPool> pinned_;
  std::vector<Queue> queues_;
  std::unique_ptr<Queue> spare_queue_;
  std::unique_ptr<Queue> transfers_;
  std::unique_ptr<ProgramCache> programs_;
};

// Sets the defaults that drivers read from the environment. Call it before any thread starts.
void PrepareDrivers();

}  // namespace pixmill
