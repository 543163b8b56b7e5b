#include <algorithm>
#include <cmath>

#include "server/ops/operators.h"
#include "server/ops/random.h"

namespace pixmill {
namespace {

DrawnSteps DrawResize(const v1::Step& step, std::span<const Argument> inputs, Dice& dice) {
  const v1::RandomResize& random = step.random_resize();
  RETURN_IF_ERROR(CheckComputedImage(inputs[0].desc));
  if (random.width() < 1) return BadRequest("width must be at least 1, not ", random.width());
  if (random.height() < 0) return BadRequest("height cannot be negative");
  const double scale_chance = random.has_scale_probability() ? random.scale_probability() : 1;
  const double ratio_chance = random.has_ratio_probability() ? random.ratio_probability() : 1;
  RETURN_IF_ERROR(CheckFraction("longest", random.longest()));
  RETURN_IF_ERROR(CheckFraction("scale_probability", scale_chance));
  RETURN_IF_ERROR(CheckFraction("ratio_probability", ratio_chance));
  ASSIGN_OR_RETURN(const Interval scales, IntervalOf("scale", random.scale(), {1, 1}, kPositive));
  ASSIGN_OR_RETURN(const Interval ratios, IntervalOf("ratio", random.ratio(), {1, 1}, kPositive));

  const ImageShape image(inputs[0].desc.shape);
  const auto width = static_cast<double>(image.width);
  const auto height = static_cast<double>(image.height);
  const double across = width / random.width();
  const double down = height / (random.height() > 0 ? random.height() : random.width());
  const double shrink =
      std::max(across, down) * random.longest() + std::min(across, down) * (1 - random.longest());
  double scale = dice.Chance(scale_chance) ? scales.Uniform(dice) : 1;
  if (random.scale_is_area()) scale = 1 / std::sqrt(scale);
  const double stretch = dice.Chance(ratio_chance) ? std::sqrt(ratios.LogUniform(dice)) : 1;
  const auto whole = [&](double side) {
    // The resize refuses what is too long.
    const double rounded = random.round_down() ? std::floor(side) : std::nearbyint(side);
    return static_cast<int>(std::clamp<double>(rounded, 1, kLongestSide + 1));
  };

  std::vector<v1::Step> steps(1);
  v1::Resize& resize = *steps[0].mutable_resize();
  resize.set_width(whole(width * (scale * stretch) / shrink));
  resize.set_height(whole(height * (scale / stretch) / shrink));
  resize.set_filter(random.filter() != 0 ? random.filter() : v1::Resize::LINEAR_ANTIALIAS);
  resize.set_pass_order(random.pass_order());
  return steps;
}

}  // namespace

Operator RandomResizeOperator() { return {.draw = DrawResize}; }

}  // namespace pixmill
