#include "server/device/pinned_pages.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>

#include "server/base/checked.h"

namespace pixmill {
namespace {

Status Wrap(const cl::Context& context, std::span<uint8_t> pages, PinnedPages& pinned) {
  cl_int error = CL_SUCCESS;
  pinned.buffer = cl::Buffer(context, CL_MEM_READ_WRITE | CL_MEM_USE_HOST_PTR, pages.size(),
                             pages.data(), &error);
  return CheckAllocation(error, "wrapping shared memory", pinned.queue);
}

// Drivers pin the pages when they are mapped. For reading only, so that unmapping copies nothing.
Status Map(size_t size, PinnedPages& pinned) {
  cl_int error = CL_SUCCESS;
  pinned.data = pinned.queue.enqueueMapBuffer(pinned.buffer, CL_TRUE, CL_MAP_READ, 0, size, nullptr,
                                              nullptr, &error);
  return CheckAllocation(error, "pinning shared memory", pinned.queue);
}

// Goes through a pin's life on a page of its own, and writes to it between the steps as a client
// might.
Status CheckThatWritesLast(const cl::Context& context, const cl::CommandQueue& queue) {
  const size_t size = getpagesize();
  void* const memory =
      mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) return Check(CL_OUT_OF_HOST_MEMORY, "trying a pin");
  const std::span page(static_cast<uint8_t*>(memory), size);
  PinnedPages trial{{memory, [size](void* start) { munmap(start, size); }}, queue};
  RETURN_IF_ERROR(Wrap(context, page, trial));
  page[0] = 1;
  RETURN_IF_ERROR(Map(size, trial));
  page[1] = 1;
  RETURN_IF_ERROR(trial.Unmap());
  page[2] = 1;
  trial.buffer = cl::Buffer();
  if (std::ranges::count(page, 1) == 3) return OkStatus();
  return absl::FailedPreconditionError("the driver writes its own copy back over host memory");
}

}  // namespace

Status PinnedPages::Unmap() const {
  queue.enqueueUnmapMemObject(buffer, data);
  return Check(queue.finish(), "unpinning shared memory");
}

StatusOr<PinnedPages> PinPages(const cl::Context& context, const cl::Device& device,
                               std::span<uint8_t> pages, const std::shared_ptr<void>& owner) {
  cl_int error = CL_SUCCESS;
  PinnedPages pinned{owner, cl::CommandQueue(context, device, 0, &error)};
  RETURN_IF_ERROR(Check(error, "creating a queue"));
  RETURN_IF_ERROR(CheckThatWritesLast(context, pinned.queue));
  // Whole pages, as in the trial: Intel's drivers copy what does not end with a cache line.
  const std::span<uint8_t> whole(pages.data(), RoundUp(std::ssize(pages), getpagesize()));
  RETURN_IF_ERROR(Wrap(context, whole, pinned));
  RETURN_IF_ERROR(Map(whole.size(), pinned));
  return pinned;
}

}  // namespace pixmill
