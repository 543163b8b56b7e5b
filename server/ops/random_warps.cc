// The operators that draw a mirroring, an affine map or a perspective.
#include <algorithm>
#include <array>
#include <cmath>

#include "server/ops/operators.h"
#include "server/ops/random.h"

namespace pixmill {
namespace {

DrawnSteps DrawFlip(const v1::Step& step, std::span<const Argument> /*inputs*/, Dice& dice) {
  const v1::RandomFlip& random = step.random_flip();
  const double horizontal = random.has_horizontal() ? random.horizontal() : 0.5;
  RETURN_IF_ERROR(CheckFraction("horizontal", horizontal));
  RETURN_IF_ERROR(CheckFraction("vertical", random.vertical()));
  std::vector<v1::Step> steps(1);
  steps[0].mutable_flip()->set_horizontal(dice.Chance(horizontal));
  steps[0].mutable_flip()->set_vertical(dice.Chance(random.vertical()));
  return steps;
}

DrawnSteps DrawAffine(const v1::Step& step, std::span<const Argument> inputs, Dice& dice) {
  const v1::RandomAffine& random = step.random_affine();
  RETURN_IF_ERROR(CheckComputedImage(inputs[0].desc));
  const ImageShape image(inputs[0].desc.shape);
  constexpr Interval kAngles = {-kPositive.high, kPositive.high};
  constexpr Interval kShears = {-89, 89};
  const absl::Span<const double> shears = random.shear();
  const size_t along_x = shears.size() == 4 ? 2 : shears.size();
  ASSIGN_OR_RETURN(const Interval angle, IntervalAround("degrees", random.degrees(), 0, kAngles));
  ASSIGN_OR_RETURN(const Interval scale, IntervalOf("scale", random.scale(), {1, 1}, kPositive));
  ASSIGN_OR_RETURN(const Interval shear_x,
                   IntervalAround("shear", shears.first(along_x), 0, kShears));
  ASSIGN_OR_RETURN(const Interval shear_y,
                   IntervalAround("shear", shears.subspan(along_x), 0, kShears));
  const Doubles& shares = random.translate();
  if (shares.size() > 2) return BadRequest("translate has ", shares.size(), " values, not 1 or 2");
  if (random.expand() && !shares.empty()) return BadRequest("expand is in place of translate");
  for (const double share : shares) RETURN_IF_ERROR(CheckFraction("translate", share));
  const auto move = [&](int axis, int64_t side) {
    const double share = shares.empty() ? 0 : shares[axis % shares.size()];
    return std::nearbyint(dice.Uniform(-share, share) * static_cast<double>(side));
  };

  std::vector<v1::Step> steps(1);
  v1::Affine& affine = *steps[0].mutable_affine();
  *affine.mutable_center() = random.center();
  affine.set_angle(angle.Uniform(dice));
  affine.set_translate_x(move(0, image.width));
  affine.set_translate_y(move(1, image.height));
  affine.set_scale(scale.Uniform(dice));
  affine.set_shear_x(shear_x.Uniform(dice));
  affine.set_shear_y(shear_y.Uniform(dice));
  affine.set_expand(random.expand());
  *affine.mutable_sampling() = random.sampling();
  return steps;
}

struct Point {
  double x = 0;
  double y = 0;

  Point operator-(const Point& other) const { return {x - other.x, y - other.y}; }
};

double Cross(const Point& a, const Point& b) { return a.x * b.y - a.y * b.x; }

// Clockwise from the top left.
using Corners = std::array<Point, 4>;

bool IsConvex(const Corners& corners) {
  for (size_t i = 0; i < corners.size(); ++i) {
    const Point& middle = corners[(i + 1) % 4];
    if (Cross(middle - corners[i], corners[(i + 2) % 4] - middle) <= 0) return false;
  }
  return true;
}

// Takes the corners of the rectangle from (0, 0) to `far` to these. Pillow, like a placement, has
// (0, 0) at the first pixel's corner, and a warp has it at that pixel's centre.
std::array<double, 9> WarpMatrixTo(const Corners& corners, const Point& far) {
  const auto& [a, b, c, d] = corners;
  const Point bend = (a - b) - (d - c);
  const double g = Cross(bend, d - c) / Cross(b - c, d - c);
  const double h = Cross(b - c, bend) / Cross(b - c, d - c);
  std::array<double, 9> m = {(b.x * (1 + g) - a.x) / far.x,
                             (d.x * (1 + h) - a.x) / far.y,
                             a.x,
                             (b.y * (1 + g) - a.y) / far.x,
                             (d.y * (1 + h) - a.y) / far.y,
                             a.y,
                             g / far.x,
                             h / far.y,
                             1};
  for (size_t row = 0; row < 9; row += 3) m[row + 2] += (m[row] + m[row + 1]) / 2;
  for (size_t i = 0; i < 6; ++i) m[i] -= m[6 + i % 3] / 2;
  return m;
}

DrawnSteps DrawPerspective(const v1::Step& step, std::span<const Argument> inputs, Dice& dice) {
  const v1::RandomPerspective& random = step.random_perspective();
  RETURN_IF_ERROR(CheckComputedImage(inputs[0].desc));
  const ImageShape image(inputs[0].desc.shape);
  const double distortion = random.has_distortion() ? random.distortion() : 0.5;
  RETURN_IF_ERROR(CheckFraction("distortion", distortion));
  RETURN_IF_ERROR(CheckSampling(random.sampling(), image.channels));
  const Point far{static_cast<double>(image.width - 1), static_cast<double>(image.height - 1)};
  const auto inward = [&](double from, int64_t side) {
    const auto most = static_cast<int64_t>(distortion * std::floor(static_cast<double>(side) / 2));
    return from + static_cast<double>(dice.Below(most + 1)) * (from > 0 ? -1 : 1);
  };

  std::vector<v1::Step> steps;
  for (int tries = 0; tries < kMostTries && steps.empty() && far.x > 0 && far.y > 0; ++tries) {
    Corners corners = {{{0, 0}, {far.x, 0}, far, {0, far.y}}};
    for (Point& corner : corners) {
      corner.x = inward(corner.x, image.width);
      corner.y = inward(corner.y, image.height);
    }
    if (!IsConvex(corners)) continue;
    v1::Warp& warp = *steps.emplace_back().mutable_warp();
    for (const double value : WarpMatrixTo(corners, far)) warp.add_matrix(value);
    *warp.mutable_sampling() = random.sampling();
  }
  return steps;
}

}  // namespace

Operator RandomFlipOperator() { return {.draw = DrawFlip}; }
Operator RandomAffineOperator() { return {.draw = DrawAffine}; }
Operator RandomPerspectiveOperator() { return {.draw = DrawPerspective}; }

}  // namespace pixmill
