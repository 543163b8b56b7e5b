// Hue and saturation.
#include <cmath>

#include "kernels/lib/adjust.h"
#include "server/ops/color.h"
#include "server/ops/operators.h"

namespace pixmill {
namespace {

// Where a hue is exactly a whole number, Pillow's floats may fall just short of it. That depends on
// the hue alone, so one chroma that reaches them all tells which.
std::vector<float> LeastRemainders() {
  constexpr int kChroma = 170;
  std::vector<float> remainders(kLevels);
  for (int hue = 1; hue < kLevels - 1; ++hue) {
    // The nearest of red, green and blue, and the way from there.
    const int primary = (4 * hue + kChroma) / (2 * kChroma);
    const int offset = 4 * hue - 2 * kChroma * primary;
    const float middle = static_cast<float>(kChroma - std::abs(offset)) / kChroma;
    const double start = 2.0 * (primary % 3);
    const auto sixths = static_cast<float>(offset >= 0 ? start + 1 - middle : start + middle - 1);
    const auto turn = static_cast<float>(std::fmod(sixths / 6.0 + 1, 1));
    if (turn * 255.0 < hue) remainders[hue] = 0.25F;
  }
  return remainders;
}

Value Recolor(PlanBuilder& builder, Value& image, PixelProgram program) {
  const TensorDesc desc = image.desc();
  if (ColorsOf(desc) == 1) return std::move(image);
  if (IsFloat(desc.dtype)) AppendRounding(desc, program);
  MixChannels(builder, image, std::move(program), desc);
  return std::move(image);
}

StatusOr<TensorDesc> InferHue(const v1::Step& step, std::span<const Argument> inputs,
                              const Limits& limits) {
  if (std::abs(step.hue().shift()) <= 0.5) return InferColorImage(step, inputs, limits);
  return BadRequest("shift must be from -0.5 to 0.5, not ", step.hue().shift());
}

StatusOr<Value> LowerHue(const v1::Step& step, std::span<Value> inputs, const TensorDesc& output,
                         PlanBuilder& builder) {
  const int64_t channels = ImageShape(output.shape).channels;
  const double shift = step.hue().shift();
  PixelProgram program;
  if (IsFloat(output.dtype)) {
    std::vector<float> turning(channels);
    turning[0] = static_cast<float>(shift);
    program.steps = {ColorStep(kPixelToHsv, channels, 1),
                     {kPixelAdd, std::move(turning)},
                     ColorStep(kPixelFromHsv, channels, 6)};
    AppendColorClamp(output, program);
  } else {
    static const std::vector<float> remainders = LeastRemainders();
    const auto levels = static_cast<uint8_t>(static_cast<int>(shift * 255));
    program.steps = {ColorStep(kPixelTurnHue, channels, levels, remainders)};
  }
  return Recolor(builder, inputs[0], std::move(program));
}

StatusOr<TensorDesc> InferSaturation(const v1::Step& step, std::span<const Argument> inputs,
                                     const Limits& /*limits*/) {
  return InferEnhanced(step.saturation(), inputs[0].desc);
}

StatusOr<Value> LowerSaturation(const v1::Step& step, std::span<Value> inputs,
                                const TensorDesc& output, PlanBuilder& builder) {
  const int64_t channels = ImageShape(output.shape).channels;
  const auto factor = static_cast<float>(step.saturation().factor());
  constexpr float kUnit = 0x1p-16F;
  // torchvision's grey, and Pillow's.
  PixelStep scaling =
      IsFloat(output.dtype)
          ? ColorStep(kPixelSaturation, channels, 1, {0.2989F, 0.587F, 0.114F, factor})
          : ColorStep(kPixelSaturation, channels, 255,
                      {19595 * kUnit, 38470 * kUnit, 7471 * kUnit, factor});
  return Recolor(builder, inputs[0], {.steps = {std::move(scaling)}});
}

}  // namespace

Operator HueOperator() { return {.infer = InferHue, .lower = LowerHue}; }
Operator SaturationOperator() { return {.infer = InferSaturation, .lower = LowerSaturation}; }

}  // namespace pixmill
