// OpenCL 1.2, with errors returned.
#pragma once

#define CL_HPP_TARGET_OPENCL_VERSION 120
#define CL_HPP_MINIMUM_OPENCL_VERSION 120
#include <CL/opencl.hpp>

#include "server/base/status.h"

namespace pixmill {

// RESOURCE_EXHAUSTED when the driver is out of memory, INTERNAL for a kernel that does not compile,
// and UNAVAILABLE for the rest, any of which may mean that the device is lost.
inline Status Check(cl_int error, const char* action) {
  if (error == CL_SUCCESS) return OkStatus();
  if (error == CL_MEM_OBJECT_ALLOCATION_FAILURE || error == CL_OUT_OF_HOST_MEMORY) {
    return absl::ResourceExhaustedError(StrCat("the driver has no memory for ", action));
  }
  const std::string message = StrCat("OpenCL error ", error, " while ", action);
  return error == CL_BUILD_PROGRAM_FAILURE ? absl::InternalError(message)
                                           : absl::UnavailableError(message);
}

// Check(), for a call that makes memory. CL_OUT_OF_RESOURCES is how some drivers say that they have
// none, and also how they say that the context is lost, so `queue` is asked whether it still works.
inline Status CheckAllocation(cl_int error, const char* action, const cl::CommandQueue& queue) {
  const bool full = error == CL_OUT_OF_RESOURCES &&
                    queue.enqueueMarkerWithWaitList() == CL_SUCCESS && queue.finish() == CL_SUCCESS;
  return Check(full ? CL_MEM_OBJECT_ALLOCATION_FAILURE : error, action);
}

}  // namespace pixmill
