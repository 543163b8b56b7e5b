#include <algorithm>
#include <cmath>
#include <numeric>

#include "server/ops/operators.h"
#include "server/ops/windows.h"
#include "server/plan/motion.h"

namespace pixmill {
namespace {

using Interpolate = v1::Interpolate;

class Interpolation {
 public:
  // `axis` is 0 for the rows, 1 for the columns. The fields must outlive it.
  Interpolation(const Interpolate& fields, const TensorDesc& input, int axis) : fields_(&fields) {
    const ImageShape image(input.shape);
    in_ = axis == 0 ? image.height : image.width;
    if (fields.scale().empty()) {
      out_ = axis == 0 ? fields.height() : fields.width();
      scale_ = static_cast<double>(out_) / static_cast<double>(in_);
    } else {
      scale_ = fields.scale(axis);
      const float side = static_cast<float>(in_) * fields.scale(axis);
      out_ = static_cast<int64_t>(std::min(side, 2 * static_cast<float>(kLongestSide)));
    }
  }

  int64_t outputs() const { return out_; }

  // Where an output reads. Libraries work this out in FLOAT32, which decides NEAREST's ties.
  template <typename Number>
  Number Source(int64_t output) const {
    const auto x = static_cast<Number>(output);
    const auto scale = static_cast<Number>(scale_);
    const auto in = static_cast<Number>(in_);
    const auto out = static_cast<Number>(out_);
    const Number centred = (x + Number{0.5}) / scale - Number{0.5};
    switch (fields_->alignment()) {
      case Interpolate::CORNERS:
        return out_ == 1 ? 0 : x * (in - 1) / (out - 1);
      case Interpolate::ASYMMETRIC:
        return x / scale;
      case Interpolate::PYTORCH_HALF_PIXEL:
        return out_ == 1 ? 0 : centred;
      case Interpolate::HALF_PIXEL_SYMMETRIC:
        return in / 2 * (1 - out / (scale * in)) + centred;
      default:
        return centred;
    }
  }

  WindowAxis Windows() const {
    if (fields_->filter() <= Interpolate::NEAREST) {
      return {[*this](int64_t output) { return TapWindow{Inside(Nearest(output))}; }};
    }
    const double taps = std::ceil(2 * Support()) + (Stretch() > 1 ? 1 : 0);
    return {[*this](int64_t output) { return Weighted(Source<double>(output)); },
            static_cast<int64_t>(std::min(taps, 4.0 * kLongestSide))};
  }

 private:
  int64_t Inside(double index) const {
    return static_cast<int64_t>(std::clamp(index, 0.0, static_cast<double>(in_ - 1)));
  }

  double Nearest(int64_t output) const {
    const double at = Source<float>(output);
    if (fields_->rounding() == Interpolate::DOWN) return std::floor(at);
    if (fields_->rounding() == Interpolate::UP) return std::ceil(at);
    return fields_->rounding() == Interpolate::HALF_UP ? std::floor(at + 0.5) : std::ceil(at - 0.5);
  }

  double Stretch() const { return fields_->antialias() && scale_ < 1 ? 1 / scale_ : 1; }
  double Support() const { return (fields_->filter() == Interpolate::CUBIC ? 2 : 1) * Stretch(); }

  double WeightAt(double distance) const {
    const double x = std::abs(distance) / Stretch();
    if (fields_->filter() == Interpolate::LINEAR) return 1 - x;
    const double a = fields_->has_cubic_a() ? fields_->cubic_a() : -0.75;
    return x <= 1 ? ((a + 2) * x - (a + 3)) * x * x + 1 : a * (((x - 5) * x + 8) * x - 4);
  }

  TapWindow Weighted(double at) const {
    // Without the taps at the filter's very ends, whose weights are 0.
    const auto first = static_cast<int64_t>(std::floor(at - Support())) + 1;
    const auto last = static_cast<int64_t>(std::ceil(at + Support())) - 1;
    TapWindow window{Inside(static_cast<double>(first))};
    window.taps = Inside(static_cast<double>(last)) - window.first + 1;
    std::vector<double> weights(window.taps);
    for (int64_t tap = first; tap <= last; ++tap) {
      const int64_t read = Inside(static_cast<double>(tap));
      if (read != tap && fields_->exclude_outside()) continue;
      weights[read - window.first] += WeightAt(static_cast<double>(tap) - at);
    }
    const double sum = std::reduce(weights.begin(), weights.end());
    for (const double weight : weights) {
      window.weights.push_back(static_cast<float>(sum == 0 ? weight : weight / sum));
    }
    return window;
  }

  const Interpolate* fields_;
  int64_t in_ = 1;
  int64_t out_ = 1;
  double scale_ = 1;
};

Status CheckFields(const Interpolate& fields) {
  RETURN_IF_ERROR(CheckEnum("filter", fields.filter()));
  RETURN_IF_ERROR(CheckEnum("alignment", fields.alignment()));
  RETURN_IF_ERROR(CheckEnum("rounding", fields.rounding()));
  if (!(std::abs(fields.cubic_a()) <= 100)) {
    return BadRequest("cubic_a must be from -100 to 100, not ", fields.cubic_a());
  }
  if (fields.scale().empty()) {
    if (fields.width() > 0 && fields.height() > 0) return OkStatus();
    return BadRequest("give scale, or a width and a height above 0, not ", fields.width(), " and ",
                      fields.height());
  }
  if (fields.width() != 0 || fields.height() != 0) {
    return BadRequest("width and height are in place of scale");
  }
  if (fields.scale_size() != 2 || !AllFinite(fields.scale()) ||
      std::ranges::min(fields.scale()) <= 0) {
    return BadRequest("scale takes two finite numbers above 0");
  }
  return OkStatus();
}

StatusOr<TensorDesc> Infer(const v1::Step& step, std::span<const Argument> inputs,
                           const Limits& /*limits*/) {
  const TensorDesc& input = inputs[0].desc;
  RETURN_IF_ERROR(CheckFeatureMaps(input));
  RETURN_IF_ERROR(CheckFields(step.interpolate()));
  const int64_t height = Interpolation(step.interpolate(), input, 0).outputs();
  const int64_t width = Interpolation(step.interpolate(), input, 1).outputs();
  if (height == 0 || width == 0) {
    return BadRequest("scale leaves no pixel of ", ToString(input.shape));
  }
  RETURN_IF_ERROR(CheckSides(width, height));
  return WithSize(input, width, height);
}

StatusOr<Value> Lower(const v1::Step& step, std::span<Value> inputs, const TensorDesc& output,
                      PlanBuilder& builder) {
  const Interpolate& fields = step.interpolate();
  return FoldWindows(builder, inputs[0],
                     {.fold = fields.filter() <= Interpolate::NEAREST ? kFoldMax : kFoldSum,
                      .rows = Interpolation(fields, inputs[0].desc(), 0).Windows(),
                      .columns = Interpolation(fields, inputs[0].desc(), 1).Windows()},
                     output);
}

Motion MotionOf(const v1::Step& step, std::span<const Argument> inputs,
                const TensorDesc& /*output*/) {
  const Interpolate& fields = step.interpolate();
  // Rounding all one way moves the pixels that are read by half of one.
  double bias = 0;
  if (fields.filter() <= Interpolate::NEAREST && fields.rounding() >= Interpolate::DOWN) {
    bias = fields.rounding() == Interpolate::DOWN ? -0.5 : 0.5;
  }
  const auto along = [&](int index) {
    const Interpolation axis(fields, inputs[0].desc, index);
    const double pitch = axis.Source<double>(1) - axis.Source<double>(0);
    const double first = axis.Source<double>(0) + bias * std::max(1 - pitch, 0.0);
    return std::pair(1 / pitch, 0.5 - (first + 0.5) / pitch);
  };
  const auto [scale_y, y] = along(0);
  const auto [scale_x, x] = along(1);
  if (!std::isfinite(scale_x + scale_y)) return Untraceable("reads only one row or column");
  return MovingImage(inputs[0].desc, Scaling(scale_x, scale_y, x, y));
}

}  // namespace

Operator InterpolateOperator() { return {.infer = Infer, .lower = Lower, .motion = MotionOf}; }

}  // namespace pixmill
