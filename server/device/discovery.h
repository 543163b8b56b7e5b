// Finds devices through the ICD loader.
#pragma once

#include <string>
#include <vector>

#include "server/device/opencl.h"

namespace pixmill {

inline constexpr size_t kUuidBytes = 16;

struct DeviceInfo {
  cl::Device handle;
  // Its place among all platforms' devices, as --device counts them.
  int index = 0;
  std::string name;
  std::string vendor;
  std::string platform;
  // The platform's and the driver's versions.
  std::string driver;
  bool gpu = false;
  int64_t memory_bytes = 0;
  int64_t largest_buffer_bytes = 0;
  // As other APIs know the device. Empty if the driver does not say.
  std::string uuid;
  bool imports_memory = false;
  // A CPU, or a GPU without memory of its own.
  bool uses_host_memory = false;
  // For DeviceTraits, once the device has been tested.
  double work_per_nanosecond = 0;
  bool without_wgmma = false;
};

// `selection` is --device: auto, gpu, cpu, uuid:HEX or INDEX,... An error says what to install or
// set.
StatusOr<std::vector<DeviceInfo>> SelectDevices(const std::string& selection);

}  // namespace pixmill
