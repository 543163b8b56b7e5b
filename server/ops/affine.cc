#include <algorithm>
#include <cmath>
#include <numbers>

#include "server/ops/alpha.h"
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
  const double slant = affine.slopes() ? affine.shear_x() : std::tan(Radians(affine.shear_x()));
  const double tilt = affine.slopes() ? std::atan(affine.shear_y()) : Radians(affine.shear_y());
  // Where the shears and the turn take a step to the right. They keep areas, so the inverse needs
  // no determinant.
  const double right_x = std::cos(angle - tilt) / std::cos(tilt);
  const double right_y = std::sin(angle - tilt) / std::cos(tilt);
  const double down_x = -right_x * slant - std::sin(angle);
  const double down_y = -right_y * slant + std::cos(angle);
  Matrix3 m = {down_y / scale, -down_x / scale, 0, -right_y / scale, right_x / scale, 0, 0, 0, 1};
  const auto pixels = [&](double move, int64_t side) {
    if (affine.relative()) move *= static_cast<double>(side);
    return affine.whole_pixels() ? std::trunc(move) : move;
  };
  const double to_x = x + pixels(affine.translate_x(), image.width);
  const double to_y = y + pixels(affine.translate_y(), image.height);
  m[2] = x - (m[0] * to_x + m[1] * to_y);
  m[5] = y - (m[3] * to_x + m[4] * to_y);
  return m;
}

// Its matrix is between corners too.
StatusOr<WarpCanvas> CanvasOf(const v1::Affine& affine, const ImageShape& image) {
  const Matrix3 matrix = BetweenCorners(affine, image);
  if (affine.expand()) return Expanded(matrix, image);
  return WarpCanvas{matrix, image.width, image.height};
}

// Pillow finds the nearest pixels of a turned or sheared image in 16.16 fixed point, if that holds
// the corners.
bool IsFixedPointInPillow(const WarpCanvas& canvas) {
  const Matrix3& m = canvas.matrix;
  for (const int64_t x : {int64_t{0}, canvas.width}) {
    for (const int64_t y : {int64_t{0}, canvas.height}) {
      for (const int row : {0, 3}) {
        const double at =
            m[row] * static_cast<double>(x) + m[row + 1] * static_cast<double>(y) + m[row + 2];
        if (!(std::abs(at) < 0x1p15)) return false;
      }
    }
  }
  return m[1] != 0 || m[3] != 0;
}

Matrix3 BetweenCentres(const v1::Affine& affine, const WarpCanvas& canvas) {
  Matrix3 m = canvas.matrix;
  const bool fixed_point =
      affine.sampling().interpolation() == v1::Sampling::NEAREST && IsFixedPointInPillow(canvas);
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
  if (affine.expand() &&
      (!affine.center().empty() || affine.translate_x() != 0 || affine.translate_y() != 0)) {
    return BadRequest("expand is in place of center, translate_x and translate_y");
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
  RETURN_IF_ERROR(CheckAlphaType(affine.premultiply_alpha(), inputs[0].desc));
  ASSIGN_OR_RETURN(const WarpCanvas canvas, CanvasOf(affine, image));
  if (!std::ranges::all_of(BetweenCentres(affine, canvas),
                           [](double value) { return std::isfinite(value); })) {
    return BadRequest("scale is too small, or translate_x, translate_y or center too large");
  }
  return WithSize(inputs[0].desc, canvas.width, canvas.height);
}

StatusOr<Value> Lower(const v1::Step& step, std::span<Value> inputs, const TensorDesc& output,
                      PlanBuilder& builder) {
  const v1::Affine& affine = step.affine();
  const Matrix3 matrix =
      BetweenCentres(affine, *CanvasOf(affine, ImageShape(inputs[0].desc().shape)));
  return SampleWithAlpha(builder, affine.premultiply_alpha(), inputs[0], affine.sampling(),
                         [&](const v1::Sampling& sampling) {
                           return Warped(builder, inputs[0], matrix, sampling, output);
                         });
}

Motion MotionOf(const v1::Step& step, std::span<const Argument> inputs, const TensorDesc& output) {
  const Matrix3 matrix = CanvasOf(step.affine(), ImageShape(inputs[0].desc.shape))->matrix;
  v1::Step replay;
  *replay.mutable_affine() = step.affine();
  replay.mutable_affine()->clear_premultiply_alpha();
  return WarpMotion(output, Compose(Compose(Shift(0.5, 0.5), matrix), Shift(-0.5, -0.5)),
                    std::move(replay));
}

}  // namespace

Operator AffineOperator() { return {.infer = Infer, .lower = Lower, .motion = MotionOf}; }

}  // namespace pixmill
