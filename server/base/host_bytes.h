#pragma once

#include <cstdint>
#include <cstring>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "server/base/status.h"

namespace pixmill {

// Bytes in host memory, pinned or not. Copies share them, and the last one frees them.
class HostBytes {
 public:
  HostBytes() = default;
  HostBytes(std::shared_ptr<uint8_t> data, int64_t size, const void* pinned_range = nullptr)
      : data_(std::move(data)), size_(size), pinned_range_(pinned_range) {}

  // Uninitialised. RESOURCE_EXHAUSTED when the heap has no room.
  static StatusOr<HostBytes> OnHeap(int64_t size);

  template <typename T>
  static HostBytes Adopt(std::vector<T> values) {
    auto owner = std::make_shared<std::vector<T>>(std::move(values));
    return {std::shared_ptr<uint8_t>(owner, reinterpret_cast<uint8_t*>(owner->data())),
            static_cast<int64_t>(owner->size() * sizeof(T))};
  }

  uint8_t* data() const { return data_.get(); }
  int64_t size() const { return size_; }
  // The same for all bytes that were pinned together, which one transfer may span; else null.
  const void* pinned_range() const { return pinned_range_; }
  std::span<uint8_t> span() const { return {data(), static_cast<size_t>(size_)}; }
  HostBytes Slice(int64_t offset, int64_t size) const {
    return {std::shared_ptr<uint8_t>(data_, data() + offset), size, pinned_range_};
  }
  // The same bytes, which also keep `other` alive.
  HostBytes Keeping(std::shared_ptr<void> other) const {
    const auto both =
        std::make_shared<std::pair<HostBytes, std::shared_ptr<void>>>(*this, std::move(other));
    return {std::shared_ptr<uint8_t>(both, data()), size_};
  }

 private:
  std::shared_ptr<uint8_t> data_;
  int64_t size_ = 0;
  const void* pinned_range_ = nullptr;
};

using HostAllocator = std::function<StatusOr<HostBytes>(int64_t size)>;

}  // namespace pixmill
