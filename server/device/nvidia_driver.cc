#include "server/device/nvidia_driver.h"

#include <dlfcn.h>

#include <algorithm>
#include <cstdlib>

namespace pixmill {
namespace {

// Asks as the loader would. The loader's functions follow the table inside each OpenCL object, so
// they serve these too, with no file to write and no variable to set.
std::vector<cl_platform_id> PlatformsOf(const char* library) {
  void* const driver = dlopen(library, RTLD_LAZY | RTLD_LOCAL);  // Drivers cannot be unloaded.
  if (driver == nullptr) return {};
  const auto find =
      reinterpret_cast<void* (*)(const char*)>(dlsym(driver, "clGetExtensionFunctionAddress"));
  if (find == nullptr) return {};
  const auto list = reinterpret_cast<decltype(&clGetPlatformIDs)>(find("clIcdGetPlatformIDsKHR"));
  cl_uint count = 0;
  if (list == nullptr || list(0, nullptr, &count) != CL_SUCCESS || count == 0) return {};
  std::vector<cl_platform_id> platforms(count);
  if (list(count, platforms.data(), nullptr) != CL_SUCCESS) return {};
  return platforms;
}

}  // namespace

void AddUnlistedNvidia(std::vector<cl::Platform>& platforms) {
  const char* const chosen = std::getenv("OCL_ICD_VENDORS");
  if (chosen != nullptr && *chosen != '\0') return;
  for (cl_platform_id id : PlatformsOf("libnvidia-opencl.so.1")) {
    const auto is_it = [&](const cl::Platform& listed) { return listed() == id; };
    if (std::ranges::none_of(platforms, is_it)) platforms.emplace_back(id);
  }
}

}  // namespace pixmill
