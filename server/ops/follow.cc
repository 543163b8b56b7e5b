#include <cmath>

#include "server/ops/operators.h"
#include "server/ops/resample.h"
#include "server/plan/tracing.h"

namespace pixmill {
namespace {

using Steps = std::vector<v1::Step>;

// How the mask is read between and beyond its pixels.
struct MaskSampling {
  // Unset takes the image's own filter if that is a nearest one.
  v1::Resize::Filter filter;
  // Never empty.
  Doubles fill;

  void ApplyTo(v1::Resize& resize) const {
    *resize.mutable_fill() = fill;
    if (filter != v1::Resize::FILTER_UNSPECIFIED) {
      resize.set_filter(filter);
    } else if (!IsNearest(resize.filter())) {
      resize.set_filter(v1::Resize::NEAREST);
    }
  }

  void ApplyTo(v1::Sampling& sampling) const {
    *sampling.mutable_border_value() = fill;
    const bool nearest = filter == v1::Resize::FILTER_UNSPECIFIED || IsNearest(filter);
    sampling.set_interpolation(nearest ? v1::Sampling::NEAREST : v1::Sampling::LINEAR);
  }
};

StatusOr<v1::Step> Replayed(v1::Step step, const MaskSampling& sampling) {
  switch (step.op_case()) {
    case v1::Step::kResize:
      sampling.ApplyTo(*step.mutable_resize());
      return step;
    case v1::Step::kWarp:
      sampling.ApplyTo(*step.mutable_warp()->mutable_sampling());
      return step;
    case v1::Step::kAffine:
      sampling.ApplyTo(*step.mutable_affine()->mutable_sampling());
      return step;
    case v1::Step::kPad:
      *step.mutable_pad()->mutable_fill() = sampling.fill;
      return step;
    default:
      return BadRequest("inputs: the image took a step that a mask cannot take");
  }
}

// Whether it only swaps axes, mirrors, and shifts by whole pixels.
bool KeepsPixelsWhole(const Matrix3& m) {
  const auto is_unit = [](double along, double across) {
    return std::abs(along) == 1 && across == 0;
  };
  const auto is_whole = [](double x) { return x == std::floor(x) && std::abs(x) <= kLongestSide; };
  return ((is_unit(m[0], m[1]) && is_unit(m[4], m[3])) ||
          (is_unit(m[1], m[0]) && is_unit(m[3], m[4]))) &&
         is_whole(m[2]) && is_whole(m[5]) && m[6] == 0 && m[7] == 0 && m[8] == 1;
}

// These steps take any type, and mostly cost no launch.
void AppendIndexChanges(const Leg& leg, const MaskSampling& sampling, Steps& steps) {
  const Matrix3& m = leg.matrix;
  PictureSize size = leg.from;
  if (m[0] == 0) {
    steps.emplace_back().mutable_transpose();
    std::swap(size.width, size.height);
  }
  const bool horizontal = m[0] + m[1] < 0;
  const bool vertical = m[3] + m[4] < 0;
  if (horizontal || vertical) {
    v1::Flip& flip = *steps.emplace_back().mutable_flip();
    flip.set_horizontal(horizontal);
    flip.set_vertical(vertical);
  }
  const int64_t x = (horizontal ? size.width : 0) - std::llrint(m[2]);
  const int64_t y = (vertical ? size.height : 0) - std::llrint(m[5]);
  if (x == 0 && y == 0 && size == leg.to) return;
  v1::Crop& crop = *steps.emplace_back().mutable_crop();
  crop.set_x(static_cast<int32_t>(x));
  crop.set_y(static_cast<int32_t>(y));
  crop.set_width(static_cast<int32_t>(leg.to.width));
  crop.set_height(static_cast<int32_t>(leg.to.height));
  *crop.mutable_fill() = sampling.fill;
}

void AppendWarp(const Leg& leg, const MaskSampling& sampling, Steps& steps) {
  const Matrix3 between_centres = Compose(Compose(Shift(0.5, 0.5), leg.matrix), Shift(-0.5, -0.5));
  v1::Warp& warp = *steps.emplace_back().mutable_warp();
  warp.mutable_matrix()->Assign(between_centres.begin(), between_centres.end());
  warp.set_width(static_cast<int32_t>(leg.to.width));
  warp.set_height(static_cast<int32_t>(leg.to.height));
  sampling.ApplyTo(*warp.mutable_sampling());
}

StatusOr<Steps> Follow(const v1::Step& step, const TensorDesc& mask, const Route& route) {
  const v1::Follow& follow = step.follow();
  RETURN_IF_ERROR(CheckImage(mask));
  const ImageShape shape(mask.shape);
  RETURN_IF_ERROR(CheckSides(shape.width, shape.height));
  RETURN_IF_ERROR(CheckEnum("filter", follow.filter()));
  RETURN_IF_ERROR(CheckPerChannel("fill", follow.fill_size(), shape.channels));
  if (route.start != PictureSize{shape.width, shape.height}) {
    return BadRequest("inputs: the mask is ", shape.width, "x", shape.height,
                      ", but the image started as ", route.start.width, "x", route.start.height);
  }
  MaskSampling sampling{follow.filter(), follow.fill()};
  if (sampling.fill.empty())
    sampling.fill.Add(mask.quantization.value_or(Quantization{}).zero_point);
  Steps steps;
  for (const Leg& leg : route.legs) {
    RETURN_IF_ERROR(CheckSides(leg.to.width, leg.to.height));
    if (leg.to.width == 0 || leg.to.height == 0) return BadRequest("inputs: the image is empty");
    if (leg.replay != nullptr) {
      ASSIGN_OR_RETURN(steps.emplace_back(), Replayed(*leg.replay, sampling));
    } else if (KeepsPixelsWhole(leg.matrix)) {
      AppendIndexChanges(leg, sampling, steps);
    } else {
      AppendWarp(leg, sampling, steps);
    }
  }
  return steps;
}

}  // namespace

Operator FollowOperator() { return {.follow = Follow}; }

}  // namespace pixmill
