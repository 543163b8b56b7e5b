// Device::Import(), through cl_khr_external_memory.
#include "server/device/device.h"

// OpenCL 3.0, which every driver with the extension has. The headers hide it from a 1.2 program.
// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" cl_mem clCreateBufferWithProperties(cl_context, const cl_ulong*, cl_mem_flags, size_t,
                                               void*, cl_int*);

namespace pixmill {
namespace {

StatusOr<cl::Buffer> ImportBuffer(const cl::Context& context, const cl::CommandQueue& queue,
                                  Descriptor& memory, int64_t size) {
  const std::array<cl_ulong, 3> properties = {CL_EXTERNAL_MEMORY_HANDLE_OPAQUE_FD_KHR,
                                              static_cast<cl_ulong>(memory.get()), 0};
  cl_int error = CL_SUCCESS;
  cl_mem buffer = clCreateBufferWithProperties(context(), properties.data(), CL_MEM_READ_WRITE,
                                               size, nullptr, &error);
  Status status = CheckAllocation(error, "importing a region", queue);
  if (absl::IsResourceExhausted(status) || error == CL_OUT_OF_RESOURCES) return status;
  if (!status.ok()) {
    return absl::FailedPreconditionError(StrCat("the driver cannot import the descriptor as ", size,
                                                " bytes of this GPU's memory (OpenCL error ", error,
                                                ")"));
  }
  memory.Release();  // It is the driver's now.
  return cl::Buffer(buffer);
}

}  // namespace

StatusOr<std::shared_ptr<DeviceBlock>> Device::Import(Descriptor memory, int64_t size) {
  const std::shared_ptr<DriverWatch>& watch = memory_->watch();
  auto import = [context = context_, queue = maintenance_queue_, memory = std::move(memory),
                 size]() mutable { return ImportBuffer(context, queue, memory, size); };
  ASSIGN_OR_RETURN(cl::Buffer buffer, watch->Await(std::move(import)));
  const auto release = [watch](Slab* slab) {
    auto in_driver = [last = std::unique_ptr<Slab>(slab)]() mutable {
      last.reset();
      return OkStatus();
    };
    watch->Await(std::move(in_driver)).IgnoreError();
  };
  const std::shared_ptr<Slab> slab(new Slab{std::move(buffer), RangeAllocator(0), {}}, release);
  return std::make_shared<DeviceBlock>(memory_, slab.get(), 0, slab);
}

}  // namespace pixmill
