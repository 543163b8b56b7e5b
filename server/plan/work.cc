#include "server/plan/work.h"

#include <algorithm>

#include "server/base/checked.h"

namespace pixmill {
namespace {

int64_t WorkPerNanosecond(const DeviceTraits& traits) {
  return int64_t{traits.gpu ? 8 : 1} * traits.compute_units;
}

}  // namespace

int64_t WorkOfLaunch(const Launch& launch, const DeviceTraits& traits) {
  int64_t total = 0;
  int64_t longest = 0;
  for (const Row& row : launch.rows) {
    total = SaturatingAdd(total, SaturatingMultiply(row.groups, row.group_work));
    longest = std::max(longest, row.group_work);
  }
  return std::max(total, SaturatingMultiply(longest, traits.compute_units));
}

int64_t WorkOfCodec(int64_t nanoseconds, const DeviceTraits& traits) {
  return SaturatingMultiply(nanoseconds, WorkPerNanosecond(traits));
}

// Most steps run two or more times faster than they are counted.
int64_t DefaultMaxWork(const DeviceTraits& traits) { return WorkOfCodec(20'000'000'000, traits); }

}  // namespace pixmill
