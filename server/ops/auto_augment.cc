// RandAugment and TrivialAugment, which draw from one list of changes.
#include <cmath>
#include <numbers>

#include "server/ops/operators.h"
#include "server/ops/random.h"

namespace pixmill {
namespace {

constexpr int kMostChanges = 16;

enum Change {
  kNone,
  kShearX,
  kShearY,
  kTranslateX,
  kTranslateY,
  kRotate,
  kBrightness,
  kSaturation,
  kContrast,
  kSharpness,
  kPosterize,
  kSolarize,
  kAutocontrast,
  kEqualize,
  kChangeCount,
};

// What the changes do at their strongest.
struct Reach {
  double shear = 0;
  double translate_x = 0;
  double translate_y = 0;
  double degrees = 0;
  double enhancement = 0;
  int dropped_bits = 0;
};

struct Settings {
  int bins = 0;
  v1::Sampling sampling;
};

template <typename Message>
StatusOr<Settings> SettingsOf(const Message& augment, const TensorDesc& input) {
  RETURN_IF_ERROR(CheckComputedImage(input));
  const int64_t channels = ImageShape(input.shape).channels;
  if (input.dtype != DataType::kUint8 || input.quantization || (channels != 1 && channels != 3)) {
    return BadRequest("inputs: the image must be plain UINT8 with 1 or 3 channels, not ",
                      ToString(input), "; put this step before normalize");
  }
  RETURN_IF_ERROR(CheckEnum("interpolation", augment.interpolation()));
  RETURN_IF_ERROR(CheckPerChannel("fill", augment.fill_size(), channels));
  Settings settings{augment.bins() != 0 ? augment.bins() : 31};
  if (settings.bins < 2) return BadRequest("bins must be at least 2, not ", settings.bins);
  settings.sampling.set_interpolation(augment.interpolation() != 0 ? augment.interpolation()
                                                                   : v1::Sampling::NEAREST);
  *settings.sampling.mutable_border_value() = augment.fill();
  return settings;
}

void DrawChange(const Reach& reach, const Settings& settings, int64_t bin, Dice& dice,
                std::vector<v1::Step>& steps) {
  const auto change = static_cast<Change>(dice.Below(kChangeCount));
  const double sign = dice.Chance(0.5) ? -1 : 1;
  const auto share_of = [&](double most) {
    return most * static_cast<double>(bin) / (settings.bins - 1);
  };
  const auto affine = [&]() -> v1::Affine& {
    v1::Affine& added = *steps.emplace_back().mutable_affine();
    *added.mutable_sampling() = settings.sampling;
    // A shear leaves the top left corner in its place.
    if (change == kShearX || change == kShearY) added.mutable_center()->Resize(2, 0);
    return added;
  };
  const double shear = sign * std::atan(share_of(reach.shear)) * 180 / std::numbers::pi;
  const double factor = 1 + sign * share_of(reach.enhancement);
  switch (change) {
    case kShearX:
      return affine().set_shear_x(shear);
    case kShearY:
      return affine().set_shear_y(shear);
    case kTranslateX:
      return affine().set_translate_x(sign * std::trunc(share_of(reach.translate_x)));
    case kTranslateY:
      return affine().set_translate_y(sign * std::trunc(share_of(reach.translate_y)));
    case kRotate:
      return affine().set_angle(sign * share_of(reach.degrees));
    case kBrightness:
      return steps.emplace_back().mutable_brightness()->set_factor(factor);
    case kSaturation:
      return steps.emplace_back().mutable_saturation()->set_factor(factor);
    case kContrast:
      return steps.emplace_back().mutable_contrast()->set_factor(factor);
    case kSharpness:
      return steps.emplace_back().mutable_sharpness()->set_factor(factor);
    case kPosterize:
      return steps.emplace_back().mutable_posterize()->set_bits(
          static_cast<int>(std::lrint(8 - share_of(reach.dropped_bits))));
    case kSolarize:
      return steps.emplace_back().mutable_solarize()->set_threshold(255 - share_of(255));
    case kAutocontrast:
      steps.emplace_back().mutable_autocontrast();
      return;
    case kEqualize:
      steps.emplace_back().mutable_equalize();
      return;
    case kNone:
    case kChangeCount:
      return;
  }
}

DrawnSteps DrawRandAugment(const v1::Step& step, std::span<const Argument> inputs, Dice& dice) {
  const v1::RandAugment& augment = step.rand_augment();
  ASSIGN_OR_RETURN(const Settings settings, SettingsOf(augment, inputs[0].desc));
  const int count = augment.has_count() ? augment.count() : 2;
  const int magnitude = augment.has_magnitude() ? augment.magnitude() : 9;
  if (count < 0 || count > kMostChanges) {
    return BadRequest("count must be from 0 to ", kMostChanges, ", not ", count);
  }
  if (magnitude < 0 || magnitude >= settings.bins) {
    return BadRequest("magnitude must be from 0 to ", settings.bins - 1, ", not ", magnitude);
  }
  const ImageShape image(inputs[0].desc.shape);
  const Reach reach{.shear = 0.3,
                    .translate_x = static_cast<double>(image.width) * 150 / 331,
                    .translate_y = static_cast<double>(image.height) * 150 / 331,
                    .degrees = 30,
                    .enhancement = 0.9,
                    .dropped_bits = 4};
  std::vector<v1::Step> steps;
  for (int i = 0; i < count; ++i) DrawChange(reach, settings, magnitude, dice, steps);
  return steps;
}

DrawnSteps DrawTrivialAugment(const v1::Step& step, std::span<const Argument> inputs, Dice& dice) {
  ASSIGN_OR_RETURN(const Settings settings, SettingsOf(step.trivial_augment(), inputs[0].desc));
  constexpr Reach kWide{.shear = 0.99,
                        .translate_x = 32,
                        .translate_y = 32,
                        .degrees = 135,
                        .enhancement = 0.99,
                        .dropped_bits = 6};
  const int64_t bin = dice.Below(settings.bins);
  std::vector<v1::Step> steps;
  DrawChange(kWide, settings, bin, dice, steps);
  return steps;
}

}  // namespace

Operator RandAugmentOperator() { return {.draw = DrawRandAugment}; }
Operator TrivialAugmentOperator() { return {.draw = DrawTrivialAugment}; }

}  // namespace pixmill
