#include "server/device/pinned_pool.h"

#include <algorithm>
#include <tuple>

#include "server/base/checked.h"
#include "server/base/device_traits.h"

namespace pixmill {
namespace {

constexpr int64_t kChunkBytes = 32 << 20;

}  // namespace

// The last user may be a request on another context, and this one may have hung.
PinnedPool::~PinnedPool() {
  auto release =
      [all = std::tuple(std::move(context_), std::move(queue_), std::move(chunks_))]() mutable {
        const auto [context, queue, chunks] = std::move(all);
        for (const auto& chunk : chunks) queue.enqueueUnmapMemObject(chunk->buffer, chunk->data);
        return Check(queue.flush(), "unpinning a buffer");
      };
  watch_->Await(std::move(release)).IgnoreError();
}

bool PinnedPool::Grow(int64_t bytes, std::unique_lock<std::mutex>& lock) {
  const int64_t size = RoundUp(bytes, kChunkBytes);
  if (growing_ || watch_->lost() || size > max_bytes_ - reserved_bytes_) return false;
  growing_ = true;
  lock.unlock();
  auto chunk = watch_->Await([context = context_, queue = queue_, size]() -> StatusOr<Chunk> {
    cl_int error = CL_SUCCESS;
    cl::Buffer buffer(context, CL_MEM_READ_WRITE | CL_MEM_ALLOC_HOST_PTR, size, nullptr, &error);
    RETURN_IF_ERROR(Check(error, "creating a buffer"));
    void* data = queue.enqueueMapBuffer(buffer, CL_TRUE, CL_MAP_READ | CL_MAP_WRITE, 0, size,
                                        nullptr, nullptr, &error);
    RETURN_IF_ERROR(Check(error, "pinning a buffer"));
    return Chunk{std::move(buffer), static_cast<uint8_t*>(data), RangeAllocator(size)};
  });
  lock.lock();
  growing_ = false;
  if (!chunk.ok()) return false;
  chunks_.push_back(std::make_unique<Chunk>(*std::move(chunk)));
  reserved_bytes_ += size;
  return true;
}

StatusOr<HostBytes> PinnedPool::Allocate(int64_t bytes) {
  const int64_t size = RoundUp(std::max<int64_t>(bytes, 1), kTensorAlignment);
  std::unique_lock lock(mutex_);
  for (size_t i = 0; i < chunks_.size() || Grow(size, lock); ++i) {
    Chunk* chunk = chunks_[i].get();
    const std::optional<int64_t> offset = chunk->ranges.Allocate(size);
    if (!offset) continue;
    lock.unlock();
    const auto give_back = [pool = shared_from_this(), chunk, size](const uint8_t* data) {
      const std::lock_guard guard(pool->mutex_);
      chunk->ranges.Free(data - chunk->data, size);
    };
    return HostBytes(std::shared_ptr<uint8_t>(chunk->data + *offset, give_back), bytes, chunk);
  }
  lock.unlock();
  return HostBytes::OnHeap(bytes);
}

int64_t PinnedPool::reserved_bytes() const {
  const std::lock_guard lock(mutex_);
  return reserved_bytes_;
}

}  // namespace pixmill
