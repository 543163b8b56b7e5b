#include "server/device/memory.h"

#include <algorithm>

#include "server/base/checked.h"
#include "server/base/device_traits.h"

namespace pixmill {
namespace {

constexpr int64_t kSmallestSlab = 32 << 20;
constexpr int64_t kSmallestWorkspace = 4 << 20;

}  // namespace

DeviceBlock::~DeviceBlock() {
  const std::lock_guard lock(memory_->mutex_);
  slab_->ranges.Free(offset_, size_);
  memory_->usage_.held_bytes -= size_;
}

void DeviceMemory::DropUnused() {
  std::erase_if(slabs_, [&](const std::unique_ptr<Slab>& slab) {
    if (slab->ranges.used() > 0) return false;
    usage_.slab_bytes -= slab->ranges.capacity();
    return true;
  });
  for (Workspace& workspace : workspaces_) {
    if (!workspace.in_use) usage_.workspace_bytes -= std::exchange(workspace, {}).bytes;
  }
}

StatusOr<cl::Buffer> DeviceMemory::NewBuffer(int64_t least, int64_t& bytes) {
  if (least > Room()) DropUnused();
  if (least > Room()) {
    return absl::ResourceExhaustedError(StrCat(
        "no room just now for ", least, " bytes under max-device-bytes (", caps_.total_bytes, ")"));
  }
  // Room to grow into never takes more than half of what is left.
  bytes = std::max(least, std::min({bytes, Room() / 2, caps_.buffer_bytes}));
  cl_int error = CL_SUCCESS;
  cl::Buffer buffer(context_, CL_MEM_READ_WRITE, bytes, nullptr, &error);
  RETURN_IF_ERROR(Check(error, "creating a buffer"));
  return buffer;
}

StatusOr<std::shared_ptr<DeviceBlock>> DeviceMemory::Allocate(int64_t bytes) {
  bytes = RoundUp(bytes, kTensorAlignment);
  if (bytes > std::min(caps_.held_bytes, caps_.buffer_bytes)) {
    return OverLimit("holding ", bytes, " bytes is over max-held-bytes (", caps_.held_bytes,
                     ") or the device's largest buffer (", caps_.buffer_bytes, ")");
  }
  const std::lock_guard lock(mutex_);
  if (usage_.held_bytes + bytes > caps_.held_bytes) {
    return absl::ResourceExhaustedError(StrCat("holding ", bytes,
                                               " more bytes would pass max-held-bytes (",
                                               caps_.held_bytes, "); release some handles"));
  }
  for (size_t i = 0;; ++i) {
    if (i == slabs_.size()) {
      // Doubling keeps the slabs few enough for one launch to reach a whole batch's tensors.
      int64_t size = std::min(std::max(kSmallestSlab, usage_.slab_bytes),
                              caps_.held_bytes - usage_.slab_bytes);
      ASSIGN_OR_RETURN(cl::Buffer buffer, NewBuffer(bytes, size));
      slabs_.push_back(std::make_unique<Slab>(Slab{std::move(buffer), RangeAllocator(size), {}}));
      usage_.slab_bytes += size;
      i = slabs_.size() - 1;
    }
    if (const std::optional<int64_t> offset = slabs_[i]->ranges.Allocate(bytes)) {
      usage_.held_bytes += bytes;
      return std::make_shared<DeviceBlock>(shared_from_this(), slabs_[i].get(), *offset, bytes);
    }
  }
}

StatusOr<cl::Buffer> DeviceMemory::AcquireWorkspace(int queue, int64_t bytes) {
  const std::lock_guard lock(mutex_);
  Workspace& workspace = workspaces_[queue];
  if (workspace.bytes < bytes || workspace.bytes == 0) {
    int64_t size = std::max(kSmallestWorkspace, 2 * workspace.bytes);
    usage_.workspace_bytes -= std::exchange(workspace, {}).bytes;
    ASSIGN_OR_RETURN(workspace.buffer, NewBuffer(std::max(bytes, kTensorAlignment), size));
    workspace.bytes = size;
    usage_.workspace_bytes += size;
  }
  workspace.in_use = true;
  return workspace.buffer;
}

void DeviceMemory::ReleaseWorkspace(int queue) {
  const std::lock_guard lock(mutex_);
  workspaces_[queue].in_use = false;
}

DeviceMemory::Usage DeviceMemory::usage() const {
  const std::lock_guard lock(mutex_);
  return usage_;
}

}  // namespace pixmill
