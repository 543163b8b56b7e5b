#include "server/ops/random.h"

#include <algorithm>
#include <array>

namespace pixmill {

StatusOr<Interval> IntervalOf(const char* field, absl::Span<const double> values, Interval unset,
                              Interval allowed) {
  if (values.empty()) return unset;
  if (values.size() != 2) {
    return BadRequest(field, " takes the least and the most value, not a list of ", values.size());
  }
  if (allowed.low <= values[0] && values[0] <= values[1] && values[1] <= allowed.high) {
    return Interval{values[0], values[1]};
  }
  return BadRequest(field, " goes from ", values[0], " to ", values[1],
                    ", but must rise, and lie within ", allowed.low, " and ", allowed.high);
}

StatusOr<Interval> IntervalAround(const char* field, absl::Span<const double> values, double middle,
                                  Interval allowed) {
  if (values.size() != 1) return IntervalOf(field, values, {middle, middle}, allowed);
  const std::array ends = {std::max(middle - values[0], allowed.low), middle + values[0]};
  return IntervalOf(field, ends, {}, allowed);
}

}  // namespace pixmill
