#include <algorithm>
#include <cmath>
#include <numbers>

#include "server/ops/operators.h"
#include "server/ops/warp.h"

namespace pixmill {
namespace {

double Radians(double degrees) { return std::fmod(degrees, 360) * (std::numbers::pi / 180); }

// From the output to the source, with (0, 0) at the first pixel's corner.
Matrix3 BetweenCorners(const v1::Affine& affine, const ImageShape& image) {
  const bool centred = affine.center().empty();
  const double x = centred ? static_cast<double>(image.width) / 2 : affine.center(0);
  const double y = centred ? static_cast<double>(image.height) / 2 : affine.center(1);
  const double scale = affine.has_scale() ? affine.scale() : 1;
  const double angle = Radians(affine.angle());
  const double slant = std::tan(Radians(affine.shear_x()));
  const double tilt = Radians(affine.shear_y());
  // Where the shears and the turn take a step to the right. They keep areas, so the inverse needs
  // no determinant.
  const double right_x = std::cos(angle - tilt) / std::cos(tilt);
  const double right_y = std::sin(angle - tilt) / std::cos(tilt);
  const double down_x = -right_x * slant - std::sin(angle);
  const double down_y = -right_y * slant + std::cos(angle);
  Matrix3 m = {down_y / scale, -down_x / scale, 0, -right_y / scale, right_x / scale, 0, 0, 0, 1};
  const double to_x = x + affine.translate_x();
  const double to_y = y + affine.translate_y();
  m[2] = x - (m[0] * to_x + m[1] * to_y);
  m[5] = y - (m[3] * to_x + m[4] * to_y);
  return m;
}

// Pillow finds the nearest pixels of a turned or sheared image in 16.16 fixed point, if that holds
// the corners.
bool IsFixedPointInPillow(const Matrix3& m, const ImageShape& image) {
  for (const int64_t x : {int64_t{0}, image.width}) {
    for (const int64_t y : {int64_t{0}, image.height}) {
      for (const int row : {0, 3}) {
        const double at =
            m[row] * static_cast<double>(x) + m[row + 1] * static_cast<double>(y) + m[row + 2];
        if (!(std::abs(at) < 0x1p15)) return false;
      }
    }
  }
  return m[1] != 0 || m[3] != 0;
}

Matrix3 BetweenCentres(const v1::Affine& affine, const ImageShape& image) {
  Matrix3 m = BetweenCorners(affine, image);
  const bool fixed_point =
      affine.sampling().interpolation() == v1::Sampling::NEAREST && IsFixedPointInPillow(m, image);
  for (const int row : {0, 3}) {
    m[row + 2] += m[row] / 2 + m[row + 1] / 2;
    for (int i = row; fixed_point && i < row + 3; ++i) {
      m[i] = std::floor(m[i] * 0x1p16 + 0.5) * 0x1p-16;
    }
    m[row + 2] -= 0.5;
  }
  return m;
}

Status CheckNumbers(const v1::Affine& affine) {
  if (!affine.center().empty() && affine.center_size() != 2) {
    return BadRequest("center has ", affine.center_size(), " values, not x and y");
  }
  const std::pair<const char*, double> numbers[] = {
      {"angle", affine.angle()},
      {"translate_x", affine.translate_x()},
      {"translate_y", affine.translate_y()},
      {"scale", affine.scale()},
      {"shear_x", affine.shear_x()},
      {"shear_y", affine.shear_y()},
      {"center", affine.center().empty() ? 0 : affine.center(0) + affine.center(1)}};
  for (const auto& [field, value] : numbers) {
    if (!std::isfinite(value)) return BadRequest(field, " must be finite, not ", value);
  }
  if (affine.has_scale() && affine.scale() <= 0) {
    return BadRequest("scale must be above 0, not ", affine.scale());
  }
  return OkStatus();
}

StatusOr<TensorDesc> Infer(const v1::Step& step, std::span<const Argument> inputs,
                           const Limits& /*limits*/) {
  const v1::Affine& affine = step.affine();
  RETURN_IF_ERROR(CheckComputedImage(inputs[0].desc));
  const ImageShape image(inputs[0].desc.shape);
  RETURN_IF_ERROR(CheckSampling(affine.sampling(), image.channels));
  RETURN_IF_ERROR(CheckNumbers(affine));
  if (!std::ranges::all_of(BetweenCentres(affine, image),
                           [](double value) { return std::isfinite(value); })) {
    return BadRequest("scale is too small, or translate_x, translate_y or center too large");
  }
  return inputs[0].desc;
}

StatusOr<Value> Lower(const v1::Step& step, std::span<Value> inputs, const TensorDesc& output,
                      PlanBuilder& builder) {
  return Warped(builder, inputs[0], BetweenCentres(step.affine(), ImageShape(output.shape)),
                step.affine().sampling(), output);
}

Motion MotionOf(const v1::Step& step, std::span<const Argument> /*inputs*/,
                const TensorDesc& output) {
  const Matrix3 matrix = BetweenCorners(step.affine(), ImageShape(output.shape));
  v1::Step replay;
  *replay.mutable_affine() = step.affine();
  return WarpMotion(output, Compose(Compose(Shift(0.5, 0.5), matrix), Shift(-0.5, -0.5)),
                    std::move(replay));
}

}  // namespace

Operator AffineOperator() { return {.infer = Infer, .lower = Lower, .motion = MotionOf}; }

}  // namespace pixmill
