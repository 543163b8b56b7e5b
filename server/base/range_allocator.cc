#include "server/base/range_allocator.h"

#include <algorithm>

namespace pixmill {

std::optional<int64_t> RangeAllocator::Allocate(int64_t size) {
  const auto gap = std::ranges::find_if(free_, [&](const auto& g) { return g.second >= size; });
  if (gap == free_.end()) return std::nullopt;
  const auto [offset, gap_size] = *gap;
  free_.erase(gap);
  if (gap_size > size) free_.emplace(offset + size, gap_size - size);
  used_ += size;
  return offset;
}

void RangeAllocator::Free(int64_t offset, int64_t size) {
  used_ -= size;
  if (const auto next = free_.find(offset + size); next != free_.end()) {
    size += next->second;
    free_.erase(next);
  }
  if (auto previous = free_.lower_bound(offset); previous != free_.begin()) {
    --previous;
    if (previous->first + previous->second == offset) {
      previous->second += size;
      return;
    }
  }
  free_.emplace(offset, size);
}

}  // namespace pixmill
