// What the planner and the device layer both know about a device and its kernels.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>

namespace pixmill {

// A value for every knob of kernels/tuning.txt.
using Tuning = std::map<std::string, int, std::less<>>;

struct DeviceTraits {
  bool gpu = false;
  int compute_units = 1;
  // The major part of NVIDIA's compute capability, which says what PTX it has; otherwise 0.
  int nvidia_generation = 0;
  // Whether kernels may use Hopper's matrix instructions, and its larger local memory.
  bool has_wgmma = false;
  int64_t local_bytes = 32 << 10;
  // The most work-groups in one launch; a larger grid runs in pieces.
  int64_t max_groups = 1 << 22;
  Tuning tuning;
  // The whole device's speed, in the units of server/plan/work.h; 0 if it has not been measured.
  double work_per_nanosecond = 0;

  // `knob` is one that kernels/tuning.txt declares.
  int Tuned(const std::string& knob) const { return tuning.at(knob); }
};

// One compiled form of the kernel `name` in kernels/`name`.cl.
struct KernelSpec {
  std::string name;
  int group_size = 0;
  // "-DNAME=VALUE ...", from small closed sets: never a client's sizes or numbers.
  std::string options;

  std::string Key() const { return name + '/' + std::to_string(group_size) + options; }
  bool operator==(const KernelSpec&) const = default;
};

// Every tensor on a device starts at a multiple of this...
inline constexpr int64_t kTensorAlignment = 256;
// ...and is followed by this many bytes that kernels may read, and ignore, as part of a wide load.
inline constexpr int64_t kTensorSlack = 32;

}  // namespace pixmill
