#include "server/device/device.h"

#include <spdlog/spdlog.h>

#include <algorithm>

#include "server/base/host_memory.h"
#include "server/device/pinned_pages.h"
#include "server/device/pocl.h"

namespace pixmill {
namespace {

constexpr int64_t kMaxPinnedBytes = int64_t{1} << 30;
// What the kernels assume; OpenCL 1.2 promises the second, and every GPU has the first.
constexpr size_t kNeededGroupSize = 256;
constexpr int64_t kNeededLocalBytes = 32 << 10;

DeviceMemory::Caps CapsFor(const DeviceInfo& info, const Limits& limits) {
  int64_t share = info.gpu ? info.memory_bytes / 10 * 8 : info.memory_bytes / 2;
  // The rest of the daemon needs the host's memory too.
  if (info.uses_host_memory) share = std::min(share, UsableMemory() / 2);
  const int64_t total =
      limits.max_device_bytes > 0 ? std::min(limits.max_device_bytes, info.memory_bytes) : share;
  const int64_t held =
      limits.max_held_bytes > 0 ? std::min(limits.max_held_bytes, total) : total / 4 * 3;
  return {total, held, std::min(info.largest_buffer_bytes, total)};
}

int NvidiaGeneration(const cl::Device& device) {
  cl_uint major = 0;
  const cl_int error = device.getInfo(CL_DEVICE_COMPUTE_CAPABILITY_MAJOR_NV, &major);
  return error == CL_SUCCESS ? static_cast<int>(major) : 0;
}

}  // namespace

void PrepareDrivers() { PreparePocl(); }

StatusOr<DeviceTraits> TraitsOf(const DeviceInfo& info, const TuningTable& tuning) {
  const auto local_bytes = static_cast<int64_t>(info.handle.getInfo<CL_DEVICE_LOCAL_MEM_SIZE>());
  const size_t group_size = info.handle.getInfo<CL_DEVICE_MAX_WORK_GROUP_SIZE>();
  const auto unfit = [](const auto&... why) {
    return absl::FailedPreconditionError(StrCat(why...));
  };
  if (group_size < kNeededGroupSize) {
    return unfit("its work-groups hold ", group_size, " items, and the kernels need ",
                 kNeededGroupSize);
  }
  if (local_bytes < kNeededLocalBytes) {
    return unfit("it has ", local_bytes, " bytes of local memory, and the kernels need ",
                 kNeededLocalBytes);
  }
  if (info.handle.getInfo<CL_DEVICE_ENDIAN_LITTLE>() == CL_FALSE) return unfit("it is big-endian");
  DeviceTraits traits{
      .gpu = info.gpu,
      .compute_units = static_cast<int>(info.handle.getInfo<CL_DEVICE_MAX_COMPUTE_UNITS>()),
      .nvidia_generation = NvidiaGeneration(info.handle),
      .local_bytes = local_bytes,
      .tuning = tuning.Lookup(info.gpu, info.vendor, info.name),
      .work_per_nanosecond = info.work_per_nanosecond,
  };
  // Later generations have other instructions instead.
  traits.has_wgmma = traits.nvidia_generation == 9 && !info.without_wgmma;
  return traits;
}

StatusOr<std::unique_ptr<Device>> Device::Open(const DeviceInfo& info, const TuningTable& tuning,
                                               const DeviceOptions& options) {
  auto device = std::make_unique<Device>();
  device->info_ = info;
  ASSIGN_OR_RETURN(device->traits_, TraitsOf(info, tuning));

  cl_int error = CL_SUCCESS;
  const cl::Context context(info.handle, nullptr, nullptr, nullptr, &error);
  RETURN_IF_ERROR(Check(error, "creating a context"));
  // A GPU uploads, computes and downloads at once; one more queue has the next batch ready.
  const int default_queues = info.gpu ? 4 : 2;
  const int count = options.queues > 0 ? options.queues : default_queues;
  std::vector<cl::CommandQueue> queues;
  for (int i = 0; i < count + 3; ++i) {
    queues.emplace_back(context, info.handle, CL_QUEUE_PROFILING_ENABLE, &error);
    RETURN_IF_ERROR(Check(error, "creating a queue"));
  }

  device->context_ = context;
  device->maintenance_queue_ = queues[count + 1];
  device->test_buffer_ = cl::Buffer(context, CL_MEM_READ_WRITE, sizeof(cl_uint), nullptr, &error);
  RETURN_IF_ERROR(CheckAllocation(error, "creating a buffer", device->maintenance_queue_));
  RETURN_IF_ERROR(device->Test());
  device->memory_ = std::make_shared<DeviceMemory>(context, device->maintenance_queue_,
                                                   CapsFor(info, options.limits), count + 1);
  for (int i = 0; i < count; ++i) device->queues_.emplace_back(queues[i], i, device->memory_);
  device->spare_queue_ = std::make_unique<Queue>(queues[count + 2], count, device->memory_);
  device->transfers_ = std::make_unique<Queue>(queues[count], -1, device->memory_);
  device->pinned_ = std::make_shared<PinnedPool>(
      context, device->maintenance_queue_, device->memory_->watch(),
      std::min({kMaxPinnedBytes, info.memory_bytes / 8, UsableMemory() / 8}));
  device->programs_ = std::make_unique<ProgramCache>(context, info, count + 1, options.programs);
  return device;
}

Device::~Device() {
  if (memory_ != nullptr) memory_->Close();
}

HostAllocator Device::host_allocator() const {
  return [pool = pinned_.get()](int64_t size) { return pool->Allocate(size); };
}

Status Device::Write(const DeviceBlock& block, int64_t offset, const HostBytes& bytes) {
  if (bytes.size() == 0) return OkStatus();
  return transfers_
      ->Run(
          {.uploads = {{block.slab(), block.offset() + offset, bytes}}, .written = {block.slab()}})
      .status();
}

Status Device::Copy(std::vector<BlockCopy> copies) {
  Commands commands{.copies = std::move(copies)};
  for (const BlockCopy& copy : commands.copies) {
    Slab* const slab = copy.to->slab();
    if (std::ranges::count(commands.written, slab) == 0) commands.written.push_back(slab);
  }
  return transfers_->Run(commands).status();
}

StatusOr<std::shared_ptr<void>> Device::Pin(std::span<uint8_t> pages, std::shared_ptr<void> owner) {
  const std::shared_ptr<DriverWatch>& watch = memory_->watch();
  const auto pin = [context = context_, device = info_.handle, pages, owner = std::move(owner)] {
    return PinPages(context, device, pages, owner);
  };
  StatusOr<PinnedPages> result = watch->Await(pin);
  if (absl::IsFailedPrecondition(result.status()) && !copies_host_memory_.exchange(true)) {
    spdlog::warn("device {}: {}, so shared memory is not pinned, and is slower", info_.index,
                 std::string(result.status().message()));
  }
  ASSIGN_OR_RETURN(PinnedPages pinned, std::move(result));
  // The weak pointer also keeps the memory's address, by which regions know their pins, from reuse.
  auto unpin = [pinned = std::move(pinned), watch, weak = std::weak_ptr(memory_)](void*) mutable {
    const auto memory = weak.lock();
    const bool works = memory != nullptr && !memory->lost();
    auto release = [pinned = std::move(pinned), works]() mutable {
      const PinnedPages last = std::move(pinned);
      return works ? last.Unmap() : OkStatus();
    };
    watch->Await(std::move(release)).IgnoreError();
  };
  return std::shared_ptr<void>(pages.data(), std::move(unpin));
}

bool Device::HasHung(Time now, Duration allowed) const {
  constexpr int kCompilerSlowness = 10;
  return memory_->watch()->oldest() < now - allowed ||
         programs_->watch().oldest() < now - kCompilerSlowness * allowed;
}

Status Device::Test() {
  const std::lock_guard lock(test_mutex_);
  const cl_uint pattern = ++test_pattern_;
  cl_uint seen = 0;
  cl_int error = maintenance_queue_.enqueueFillBuffer(test_buffer_, pattern, 0, sizeof(pattern));
  if (error == CL_SUCCESS) {
    error = maintenance_queue_.enqueueReadBuffer(test_buffer_, CL_TRUE, 0, sizeof(seen), &seen);
  }
  RETURN_IF_ERROR(Check(error, "testing the device"));
  return seen == pattern ? OkStatus() : absl::UnavailableError("the device gives wrong bytes");
}

Status Device::Read(const DeviceBlock& block, int64_t offset, const HostBytes& bytes) {
  if (bytes.size() == 0) return OkStatus();
  return transfers_->Run({.downloads = {{block.slab(), block.offset() + offset, bytes}}}).status();
}

}  // namespace pixmill
