#include "server/device/memory.h"

#include <algorithm>

#include "server/base/checked.h"
#include "server/base/device_traits.h"

namespace pixmill {
namespace {

constexpr int64_t kSmallestSlab = 32 << 20;
constexpr int64_t kSmallestWorkspace = 4 << 20;
constexpr int kRetryMilliseconds = 100;

StatusOr<cl::Buffer> CreateBuffer(const cl::Context& context, const cl::CommandQueue& queue,
                                  int64_t bytes) {
  cl_int error = CL_SUCCESS;
  cl::Buffer buffer(context, CL_MEM_READ_WRITE, bytes, nullptr, &error);
  // Some drivers look for the memory only at its first use.
  cl::Event used;
  if (error == CL_SUCCESS)
    error = queue.enqueueFillBuffer(buffer, 0, 0, sizeof(int), nullptr, &used);
  if (error == CL_SUCCESS && used.wait() != CL_SUCCESS) {
    error = std::min(-1, used.getInfo<CL_EVENT_COMMAND_EXECUTION_STATUS>());
  }
  RETURN_IF_ERROR(CheckAllocation(error, "creating a buffer", queue));
  return buffer;
}

}  // namespace

DeviceBlock::~DeviceBlock() {
  if (owner_ != nullptr) return;
  const std::lock_guard lock(memory_->mutex_);
  slab_->ranges.Free(offset_, size_);
  memory_->usage_.held_bytes -= size_;
}

void DeviceMemory::DropUnused(bool workspaces_too, std::unique_lock<std::mutex>& lock) {
  std::vector<std::unique_ptr<Slab>> slabs;
  std::vector<Workspace> workspaces;
  for (std::unique_ptr<Slab>& slab : slabs_) {
    if (slab->ranges.used() > 0) continue;
    usage_.slab_bytes -= slab->ranges.capacity();
    slabs.push_back(std::move(slab));
  }
  std::erase(slabs_, nullptr);
  for (Workspace& workspace : workspaces_) {
    if (workspace.in_use || !workspaces_too) continue;
    usage_.workspace_bytes -= workspaces.emplace_back(std::exchange(workspace, {})).bytes;
  }
  if (slabs.empty() && workspaces.empty()) return;
  lock.unlock();
  auto drop = [slabs = std::move(slabs), workspaces = std::move(workspaces)]() mutable {
    slabs.clear();
    workspaces.clear();
    return OkStatus();
  };
  watch_->Await(std::move(drop)).IgnoreError();
  lock.lock();
}

StatusOr<cl::Buffer> DeviceMemory::AskDriver(int64_t bytes, int64_t& account,
                                             std::unique_lock<std::mutex>& lock) {
  if (bytes > Room()) {
    return TryLater(kRetryMilliseconds,
                    StrCat("no room just now for ", bytes, " bytes under max-device-bytes (",
                           caps_.total_bytes, ")"));
  }
  account += bytes;
  lock.unlock();
  StatusOr<cl::Buffer> buffer =
      watch_->Await([context = context_, queue = maintenance_queue_, bytes] {
        return CreateBuffer(context, queue, bytes);
      });
  lock.lock();
  if (!buffer.ok()) account -= bytes;
  return buffer;
}

StatusOr<cl::Buffer> DeviceMemory::NewBuffer(int64_t least, int64_t& bytes, int64_t& account,
                                             std::unique_lock<std::mutex>& lock) {
  if (least > Room()) DropUnused(true, lock);
  // Room to grow into never takes more than half of what is left.
  bytes = std::max(least, std::min({bytes, Room() / 2, caps_.buffer_bytes}));
  StatusOr<cl::Buffer> buffer = AskDriver(bytes, account, lock);
  if (!absl::IsResourceExhausted(buffer.status())) return buffer;
  // Another program may have the rest of the device.
  DropUnused(true, lock);
  bytes = least;
  return AskDriver(bytes, account, lock);
}

Status DeviceMemory::AddSlab(int64_t least, std::unique_lock<std::mutex>& lock) {
  // Gaps between tensors may take half of what the cap on them leaves for the workspaces.
  const int64_t most = (caps_.held_bytes + caps_.total_bytes) / 2;
  if (usage_.slab_bytes + least > caps_.held_bytes) DropUnused(false, lock);
  if (usage_.slab_bytes + least > most) {
    return absl::ResourceExhaustedError(StrCat("the held tensors leave no gap of ", least,
                                               " bytes under max-held-bytes (", caps_.held_bytes,
                                               "); release some handles"));
  }
  // Doubling keeps the slabs few enough for one launch to reach a whole batch's tensors.
  // The first must not take the room of the requests that read a few weights in it.
  const int64_t smallest = std::min(kSmallestSlab, caps_.total_bytes / 8);
  int64_t size =
      std::min(std::max(smallest, usage_.slab_bytes), caps_.held_bytes - usage_.slab_bytes);
  ASSIGN_OR_RETURN(cl::Buffer buffer, NewBuffer(least, size, usage_.slab_bytes, lock));
  slabs_.push_back(std::make_unique<Slab>(Slab{std::move(buffer), RangeAllocator(size), {}}));
  return OkStatus();
}

StatusOr<std::shared_ptr<DeviceBlock>> DeviceMemory::Allocate(int64_t bytes) {
  bytes = RoundUp(bytes, kTensorAlignment);
  if (bytes > std::min(caps_.held_bytes, caps_.buffer_bytes)) {
    return OverLimit("holding ", bytes, " bytes is over max-held-bytes (", caps_.held_bytes,
                     ") or the device's largest buffer (", caps_.buffer_bytes, ")");
  }
  std::unique_lock lock(mutex_);
  while (!lost()) {
    if (usage_.held_bytes + bytes > caps_.held_bytes) {
      return absl::ResourceExhaustedError(StrCat("holding ", bytes,
                                                 " more bytes would pass max-held-bytes (",
                                                 caps_.held_bytes, "); release some handles"));
    }
    for (const std::unique_ptr<Slab>& slab : slabs_) {
      if (const std::optional<int64_t> offset = slab->ranges.Allocate(bytes)) {
        usage_.held_bytes += bytes;
        return std::make_shared<DeviceBlock>(shared_from_this(), slab.get(), *offset, bytes);
      }
    }
    if (std::exchange(adding_slab_, true)) {
      slab_added_.wait_for(lock, std::chrono::milliseconds(kRetryMilliseconds));
      continue;
    }
    const Status status = AddSlab(bytes, lock);
    adding_slab_ = false;
    slab_added_.notify_all();
    RETURN_IF_ERROR(status);
  }
  return DeviceLost();
}

StatusOr<cl::Buffer> DeviceMemory::AcquireWorkspace(int queue, int64_t bytes) {
  std::unique_lock lock(mutex_);
  Workspace& workspace = workspaces_[queue];
  if (workspace.bytes < bytes || workspace.bytes == 0) {
    int64_t size = std::max(kSmallestWorkspace, 2 * workspace.bytes);
    Workspace outgrown = std::exchange(workspace, {});
    usage_.workspace_bytes -= outgrown.bytes;
    lock.unlock();
    outgrown = {};
    lock.lock();
    ASSIGN_OR_RETURN(workspace.buffer, NewBuffer(std::max(bytes, kTensorAlignment), size,
                                                 usage_.workspace_bytes, lock));
    workspace.bytes = size;
  }
  workspace.in_use = true;
  return workspace.buffer;
}

void DeviceMemory::ReleaseWorkspace(int queue) {
  const std::lock_guard lock(mutex_);
  workspaces_[queue].in_use = false;
}

void DeviceMemory::Close() {
  closed_ = true;
  // Without the lock, since the driver may hang. The blocks that are left touch none of this.
  for (const std::unique_ptr<Slab>& slab : slabs_) {
    slab->buffer = cl::Buffer();
    slab->last_write = cl::Event();
  }
  workspaces_.clear();
  maintenance_queue_ = cl::CommandQueue();
  context_ = cl::Context();
}

DeviceMemory::Usage DeviceMemory::usage() const {
  const std::lock_guard lock(mutex_);
  return usage_;
}

}  // namespace pixmill
