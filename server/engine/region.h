// A client's memory that requests read and write where it lies: on the host, or on a GPU.
#pragma once

#include <condition_variable>
#include <map>
#include <memory>
#include <mutex>

#include "server/base/clock.h"
#include "server/base/host_bytes.h"
#include "server/engine/shared_mapping.h"

namespace pixmill {

class DeviceBlock;
class DeviceMemory;
class Fleet;

Status UnknownRegion(const std::string& message);

// Thread-safe.
class Region {
 public:
  // Blocks while the devices pin it.
  Region(std::unique_ptr<SharedMapping> mapping, const Fleet& fleet);
  // From Device::Import().
  Region(std::shared_ptr<DeviceBlock> memory, int64_t size);

  // Exactly one of these two is not null.
  const SharedMapping* mapping() const { return mapping_.get(); }
  const DeviceBlock* device_memory() const { return device_memory_.get(); }
  // Spans lie within this many bytes.
  int64_t usable_size() const { return usable_size_; }

  // Fails if the bytes are not, or at some time were not, the client's.
  Status Check() const;
  // Whether that device can transfer a mapping's bytes directly.
  bool IsPinnedOn(const DeviceMemory& memory) const;
  // Pins a mapping on the devices that have not been tried, and forgets the lost ones. Blocks.
  void PinOnDevices(const Fleet& fleet);
  // For when a hung device may still write to it.
  void Abandon();

  // The region is in use for as long as the result lives.
  static std::shared_ptr<Region> Use(const std::shared_ptr<Region>& region);
  void AwaitUnused();
  bool UnusedSince(Time time);

 private:
  const std::shared_ptr<SharedMapping> mapping_;
  const std::shared_ptr<DeviceBlock> device_memory_;
  const int64_t usable_size_;

  mutable std::mutex mutex_;
  // Null where pinning has failed.
  std::map<std::shared_ptr<const DeviceMemory>, std::shared_ptr<void>> pins_;
  std::condition_variable unused_;
  int users_ = 0;
  bool abandoned_ = false;
  Time last_use_ = Clock::now();
};

// Bytes of a region, which is in use for as long as this, or anything made from it, lives.
struct Span {
  std::shared_ptr<Region> region;
  int64_t offset = 0;
  int64_t size = 0;

  bool on_device() const { return region->device_memory() != nullptr; }
  // If it is on the host.
  HostBytes bytes() const;
  // If it is on a device: a block that starts where it does.
  std::shared_ptr<DeviceBlock> block() const;

  Span Part(int64_t start, int64_t length) const { return {region, offset + start, length}; }
  // Also through different regions of one shared memory object.
  bool Overlaps(const Span& other) const;
};

}  // namespace pixmill
