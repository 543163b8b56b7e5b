#pragma once

#include <cstdint>
#include <map>
#include <optional>

namespace pixmill {

// Hands out parts of the range [0, capacity), lowest first. Not thread-safe.
class RangeAllocator {
 public:
  explicit RangeAllocator(int64_t capacity) : capacity_(capacity), free_{{0, capacity}} {}

  // The offset of `size` > 0 units, or nothing if no gap is that long.
  std::optional<int64_t> Allocate(int64_t size);
  void Free(int64_t offset, int64_t size);

  int64_t capacity() const { return capacity_; }
  int64_t used() const { return used_; }

 private:
  int64_t capacity_;
  int64_t used_ = 0;
  std::map<int64_t, int64_t> free_;  // Offset to size; neighbours are merged.
};

}  // namespace pixmill
