// What the operators that draw other steps share. Their distributions are torchvision's.
#pragma once

#include <vector>

#include "absl/types/span.h"
#include "server/ops/image.h"

namespace pixmill {

using DrawnSteps = StatusOr<std::vector<v1::Step>>;

// How often a draw is repeated before an operator does without.
inline constexpr int kMostTries = 10;

struct Interval {
  double low = 0;
  double high = 0;

  double Uniform(Dice& dice) const { return dice.Uniform(low, high); }
  double LogUniform(Dice& dice) const { return dice.LogUniform(low, high); }
};

// Wide enough for any use, and narrow enough that products of sizes stay finite.
inline constexpr Interval kPositive = {1e-6, 1e6};

// Two numbers in order and within `allowed`, or none for `unset`.
StatusOr<Interval> IntervalOf(const char* field, absl::Span<const double> values, Interval unset,
                              Interval allowed);
// Likewise, or one number for that far to either side of `middle`, but not below what is allowed.
StatusOr<Interval> IntervalAround(const char* field, absl::Span<const double> values, double middle,
                                  Interval allowed);

}  // namespace pixmill
