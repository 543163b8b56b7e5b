#include <utility>

#include "server/ops/operators.h"
#include "server/ops/random.h"

namespace pixmill {
namespace {

DrawnSteps Draw(const v1::Step& step, std::span<const Argument> inputs, Dice& dice) {
  const v1::ColorJitter& jitter = step.color_jitter();
  RETURN_IF_ERROR(CheckComputedImage(inputs[0].desc));
  struct Factor {
    const char* field;
    absl::Span<const double> range;
    v1::Enhancement* (v1::Step::*operation)();
  };
  std::vector<v1::Step> steps;
  for (const auto& [field, range, operation] :
       {Factor{"brightness", jitter.brightness(), &v1::Step::mutable_brightness},
        Factor{"contrast", jitter.contrast(), &v1::Step::mutable_contrast},
        Factor{"saturation", jitter.saturation(), &v1::Step::mutable_saturation}}) {
    ASSIGN_OR_RETURN(const Interval factor, IntervalAround(field, range, 1, {0, kPositive.high}));
    if (factor.low == 1 && factor.high == 1) continue;
    (steps.emplace_back().*operation)()->set_factor(factor.Uniform(dice));
  }
  ASSIGN_OR_RETURN(const Interval shift, IntervalAround("hue", jitter.hue(), 0, {-0.5, 0.5}));
  // Even a shift of 0 would round the colours.
  if (shift.low != 0 || shift.high != 0) {
    steps.emplace_back().mutable_hue()->set_shift(shift.Uniform(dice));
  }
  // Not std::shuffle, whose order differs between libraries.
  for (int64_t left = std::ssize(steps); left > 1; --left) {
    std::swap(steps[left - 1], steps[dice.Below(left)]);
  }
  return steps;
}

}  // namespace

Operator ColorJitterOperator() { return {.draw = Draw}; }

}  // namespace pixmill
