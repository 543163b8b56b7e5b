#include "server/plan/work.h"

#include <algorithm>

#include "server/base/checked.h"

namespace pixmill {

double WorkPerNanosecond(const DeviceTraits& traits) {
  if (traits.work_per_nanosecond > 0) return traits.work_per_nanosecond;
  return (traits.gpu ? 8.0 : 1.0) * traits.compute_units;
}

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
  const double work = static_cast<double>(nanoseconds) * WorkPerNanosecond(traits);
  return work < static_cast<double>(kTooLarge) ? static_cast<int64_t>(work) : kTooLarge;
}

// Most steps run two or more times faster than they are counted.
int64_t DefaultMaxWork(const DeviceTraits& traits) { return WorkOfCodec(20'000'000'000, traits); }

}  // namespace pixmill
