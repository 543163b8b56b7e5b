#include "server/engine/region.h"

#include <algorithm>

#include "server/engine/fleet.h"

namespace pixmill {

Status UnknownRegion(const std::string& message) {
  return MakeError(absl::StatusCode::kNotFound, Reason::kUnknownRegion, message);
}

Region::Region(std::unique_ptr<SharedMapping> mapping, const Fleet& fleet)
    : mapping_(std::move(mapping)), usable_size_(mapping_->size()) {
  PinOnDevices(fleet);
}

void Region::PinOnDevices(const Fleet& fleet) {
  if (mapping_ == nullptr) return;
  decltype(pins_) lost;  // Unpinning is slow, so it waits for the lock to go.
  std::unique_lock lock(mutex_);
  for (auto pin = pins_.begin(); pin != pins_.end();) {
    const auto current = pin++;
    if (current->first->lost()) lost.insert(pins_.extract(current));
  }
  for (const std::shared_ptr<DeviceWorker>& worker : fleet.Healthy()) {
    const auto memory = worker->device->memory().shared_from_this();
    if (!pins_.try_emplace(memory).second) continue;
    lock.unlock();
    // Without the pin its bytes go through the device's own pinned memory, which is only slower.
    auto pinned = worker->device->Pin(mapping_->pages(), mapping_);
    worker->scheduler->Suspect(pinned.status());
    lock.lock();
    if (pinned.ok()) pins_[memory] = *std::move(pinned);
  }
}

Region::Region(std::shared_ptr<DeviceBlock> memory, int64_t size)
    : device_memory_(std::move(memory)), usable_size_(size - kTensorSlack) {}

Status Region::Check() const {
  if (mapping_ != nullptr) return mapping_->Check();
  if (!device_memory_->memory()->lost()) return OkStatus();
  return UnknownRegion("the region ended when its device was lost; make a new one");
}

bool Region::IsPinnedOn(const DeviceMemory& memory) const {
  const std::lock_guard lock(mutex_);
  return std::ranges::any_of(
      pins_, [&](const auto& pin) { return pin.first.get() == &memory && pin.second != nullptr; });
}

void Region::Abandon() {
  if (mapping_ != nullptr) mapping_->Sever();
  const std::lock_guard lock(mutex_);
  abandoned_ = true;
  unused_.notify_all();
}

std::shared_ptr<Region> Region::Use(const std::shared_ptr<Region>& region) {
  {
    const std::lock_guard lock(region->mutex_);
    ++region->users_;
  }
  return {region.get(), [kept = region](Region* used) {
            const std::lock_guard lock(used->mutex_);
            used->last_use_ = Clock::now();
            if (--used->users_ == 0) used->unused_.notify_all();
          }};
}

void Region::AwaitUnused() {
  std::unique_lock lock(mutex_);
  unused_.wait(lock, [&] { return users_ == 0 || abandoned_; });
}

bool Region::UnusedSince(Time time) {
  const std::lock_guard lock(mutex_);
  return (users_ == 0 || abandoned_) && last_use_ < time;
}

HostBytes Span::bytes() const {
  const SharedMapping* mapping = region->mapping();
  return {std::shared_ptr<uint8_t>(region, mapping->data() + offset), size, mapping};
}

std::shared_ptr<DeviceBlock> Span::block() const {
  return region->device_memory()->Part(offset, region);
}

bool Span::Overlaps(const Span& other) const {
  const auto start = [](const Span& span) {
    return span.offset + (span.on_device() ? 0 : span.region->mapping()->offset());
  };
  const bool same_memory = on_device() || other.on_device()
                               ? region == other.region
                               : region->mapping()->object() == other.region->mapping()->object();
  return same_memory && std::max(start(*this), start(other)) <
                            std::min(start(*this) + size, start(other) + other.size);
}

}  // namespace pixmill
