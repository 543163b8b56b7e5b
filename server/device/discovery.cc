#include "server/device/discovery.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "server/device/nvidia_driver.h"
#include "server/device/pocl.h"

namespace pixmill {
namespace {

constexpr char kGpuAdvice[] =
    "For a GPU, install its OpenCL driver: NVIDIA's (Debian: nvidia-opencl-icd; Docker: --gpus "
    "all), Intel's (intel-opencl-icd) or AMD's ROCm runtime. If OCL_ICD_VENDORS is set, only the "
    "drivers that it names are used.";
constexpr char kCpuAdvice[] =
    "For the CPU, install PoCL (Debian, Ubuntu: pocl-opencl-icd). Without root, on x86-64: pip "
    "install --prefix ~/opencl intel-opencl-rt intel-cmplr-lib-rt, then export "
    "OCL_ICD_VENDORS=~/opencl/lib/libintelocl.so";

// PoCL lists no device if it cannot make its cache folder.
std::string CpuAdvice() {
  std::vector<cl::Platform> platforms;
  cl::Platform::get(&platforms);
  const bool installed = std::ranges::any_of(platforms, [](const cl::Platform& platform) {
    return platform.getInfo<CL_PLATFORM_NAME>().starts_with(kPoclPlatform);
  });
  if (!installed) return kCpuAdvice;
  const Status cache = CheckPoclCache();
  return StrCat("PoCL is installed, but lists no device: ",
                cache.ok() ? "POCL_DEBUG=all makes it say why" : cache.message());
}

// Drivers pad their strings with spaces and NULs.
std::string StripPadding(const std::string& text) {
  return std::string(absl::StripAsciiWhitespace(text.substr(0, text.find('\0'))));
}

bool HasExtension(const cl::Device& device, const char* name) {
  return absl::StrContains(StrCat(" ", StripPadding(device.getInfo<CL_DEVICE_EXTENSIONS>()), " "),
                           StrCat(" ", name, " "));
}

std::string UuidOf(const cl::Device& device) {
  std::string uuid(kUuidBytes, '\0');
  const bool known = HasExtension(device, "cl_khr_device_uuid") &&
                     clGetDeviceInfo(device(), CL_DEVICE_UUID_KHR, uuid.size(), uuid.data(),
                                     nullptr) == CL_SUCCESS;
  return known ? uuid : "";
}

std::vector<DeviceInfo> AllDevices() {
  std::vector<DeviceInfo> all;
  std::vector<cl::Platform> platforms;
  cl::Platform::get(&platforms);  // Fails when there is none.
  AddUnlistedNvidia(platforms);
  for (const cl::Platform& platform : platforms) {
    std::vector<cl::Device> devices;
    platform.getDevices(CL_DEVICE_TYPE_ALL, &devices);
    for (const cl::Device& device : devices) {
      const bool gpu = (device.getInfo<CL_DEVICE_TYPE>() & CL_DEVICE_TYPE_GPU) != 0;
      all.push_back({
          .handle = device,
          .index = static_cast<int>(all.size()),
          .name = StripPadding(device.getInfo<CL_DEVICE_NAME>()),
          .vendor = StripPadding(device.getInfo<CL_DEVICE_VENDOR>()),
          .platform = StripPadding(platform.getInfo<CL_PLATFORM_NAME>()),
          .driver = StrCat(StripPadding(device.getInfo<CL_DRIVER_VERSION>()), ", ",
                           StripPadding(platform.getInfo<CL_PLATFORM_VERSION>())),
          .gpu = gpu,
          .memory_bytes = static_cast<int64_t>(device.getInfo<CL_DEVICE_GLOBAL_MEM_SIZE>()),
          .largest_buffer_bytes =
              static_cast<int64_t>(device.getInfo<CL_DEVICE_MAX_MEM_ALLOC_SIZE>()),
          .uuid = UuidOf(device),
          .imports_memory = HasExtension(device, "cl_khr_external_memory_opaque_fd"),
          .uses_host_memory = !gpu || device.getInfo<CL_DEVICE_HOST_UNIFIED_MEMORY>() == CL_TRUE,
      });
    }
  }
  return all;
}

std::string List(const std::vector<DeviceInfo>& devices) {
  std::string list = devices.empty() ? "OpenCL lists no device" : "OpenCL lists";
  for (const DeviceInfo& device : devices) {
    absl::StrAppend(&list, " [", device.index, "] ", device.name);
  }
  return list;
}

std::vector<DeviceInfo> OfKind(std::vector<DeviceInfo> devices, bool gpu) {
  std::erase_if(devices, [&](const DeviceInfo& device) { return device.gpu != gpu; });
  return devices;
}

}  // namespace

StatusOr<std::vector<DeviceInfo>> SelectDevices(const std::string& selection) {
  const std::vector<DeviceInfo> all = AllDevices();
  if (selection == "auto" || selection == "gpu" || selection == "cpu") {
    std::vector<DeviceInfo> chosen = OfKind(all, selection != "cpu");
    if (chosen.empty() && selection == "auto") chosen = all;
    if (!chosen.empty()) return chosen;
    if (selection == "auto") {
      return absl::FailedPreconditionError(
          StrCat("there is no OpenCL device. ", kGpuAdvice, " ", CpuAdvice()));
    }
    return absl::FailedPreconditionError(
        StrCat("--device ", selection, ": no ", selection == "cpu" ? "CPU device" : "GPU",
               " found; ", List(all), ". ", selection == "cpu" ? CpuAdvice() : kGpuAdvice));
  }
  if (selection.starts_with("uuid:")) {
    // nvidia-smi writes it as GPU-8f6a1c2e-....
    const std::string wanted =
        absl::StrReplaceAll(absl::AsciiStrToLower(selection), {{"gpu-", ""}, {"-", ""}});
    for (const DeviceInfo& device : all) {
      if (!device.uuid.empty() && wanted == "uuid:" + absl::BytesToHexString(device.uuid)) {
        return std::vector{device};
      }
    }
    return absl::FailedPreconditionError(StrCat(
        "--device ", Quote(selection), ": no device has that UUID; ", List(all), ". ", kGpuAdvice));
  }
  std::vector<DeviceInfo> chosen;
  for (const absl::string_view part : absl::StrSplit(selection, ',')) {
    int index = 0;
    if (!absl::SimpleAtoi(part, &index) || index < 0 || index >= std::ssize(all) ||
        std::ranges::count(chosen, index, &DeviceInfo::index) != 0) {
      return absl::InvalidArgumentError(StrCat(
          "--device ", Quote(selection), ": give auto, gpu, cpu or distinct indices; ", List(all)));
    }
    chosen.push_back(all[index]);
  }
  return chosen;
}

}  // namespace pixmill
