// The operators that draw a rectangle: two crops, and erasing.
#include <algorithm>
#include <cmath>

#include "server/ops/operators.h"
#include "server/ops/random.h"

namespace pixmill {
namespace {

struct Size {
  int64_t width = 0;
  int64_t height = 0;
};

template <typename Message>
StatusOr<Size> OutputSize(const Message& crop) {
  if (crop.width() < 1) return BadRequest("width must be at least 1, not ", crop.width());
  if (crop.height() < 0) return BadRequest("height cannot be negative");
  const Size size{crop.width(), crop.height() > 0 ? crop.height() : crop.width()};
  RETURN_IF_ERROR(CheckSides(size.width, size.height));
  return size;
}

// `ratio` is of the width to the height.
Size DrawSize(const ImageShape& image, Interval scale, Interval ratio, Dice& dice) {
  const double area = static_cast<double>(image.width * image.height) * scale.Uniform(dice);
  const double shape = ratio.LogUniform(dice);
  return {std::llrint(std::sqrt(area * shape)), std::llrint(std::sqrt(area / shape))};
}

// All of these fit, since no side of an image or of its padding is over kLongestSide.
template <typename Message>
void SetWindow(int64_t x, int64_t y, Size size, Message& window) {
  window.set_x(static_cast<int>(x));
  window.set_y(static_cast<int>(y));
  window.set_width(static_cast<int>(size.width));
  window.set_height(static_cast<int>(size.height));
}

template <typename Message>
void PlaceAnywhere(Size size, Size within, Dice& dice, Message& window) {
  const int64_t y = dice.Below(within.height - size.height + 1);
  const int64_t x = dice.Below(within.width - size.width + 1);
  SetWindow(x, y, size, window);
}

void DrawWindow(const ImageShape& image, Interval scale, Interval ratio, Dice& dice,
                v1::Crop& crop) {
  for (int tries = 0; tries < kMostTries; ++tries) {
    const Size size = DrawSize(image, scale, ratio, dice);
    if (size.width < 1 || size.height < 1) continue;
    if (size.width > image.width || size.height > image.height) continue;
    return PlaceAnywhere(size, {image.width, image.height}, dice, crop);
  }
  // The largest window of an allowed shape.
  const auto side = [](double wanted, int64_t most) {
    return std::clamp<int64_t>(std::llrint(wanted), 1, most);
  };
  const Size size{side(static_cast<double>(image.height) * ratio.high, image.width),
                  side(static_cast<double>(image.width) / ratio.low, image.height)};
  SetWindow((image.width - size.width) / 2, (image.height - size.height) / 2, size, crop);
}

DrawnSteps DrawResizedCrop(const v1::Step& step, std::span<const Argument> inputs, Dice& dice) {
  const v1::RandomResizedCrop& random = step.random_resized_crop();
  RETURN_IF_ERROR(CheckComputedImage(inputs[0].desc));
  ASSIGN_OR_RETURN(const Size size, OutputSize(random));
  ASSIGN_OR_RETURN(const Interval scale,
                   IntervalOf("scale", random.scale(), {0.08, 1}, {0, kPositive.high}));
  ASSIGN_OR_RETURN(const Interval ratio,
                   IntervalOf("ratio", random.ratio(), {3.0 / 4, 4.0 / 3}, kPositive));
  std::vector<v1::Step> steps(2);
  DrawWindow(ImageShape(inputs[0].desc.shape), scale, ratio, dice, *steps[0].mutable_crop());
  v1::Resize& resize = *steps[1].mutable_resize();
  resize.set_width(static_cast<int>(size.width));
  resize.set_height(static_cast<int>(size.height));
  resize.set_filter(random.filter() != 0 ? random.filter() : v1::Resize::LINEAR_ANTIALIAS);
  resize.set_pass_order(random.pass_order());
  return steps;
}

DrawnSteps DrawCrop(const v1::Step& step, std::span<const Argument> inputs, Dice& dice) {
  const v1::RandomCrop& random = step.random_crop();
  RETURN_IF_ERROR(CheckImage(inputs[0].desc));
  const ImageShape image(inputs[0].desc.shape);
  ASSIGN_OR_RETURN(const Size size, OutputSize(random));
  RETURN_IF_ERROR(CheckEnum("border", random.border()));
  RETURN_IF_ERROR(CheckPerChannel("fill", random.fill_size(), image.channels));
  if (random.padding() < 0) return BadRequest("padding cannot be negative");
  // What is missing is added on both sides, so that the image may lie anywhere in the window.
  const auto margin = [&](int64_t side, int64_t wanted) {
    const int64_t missing = wanted - side - 2 * int64_t{random.padding()};
    return random.padding() + (random.pad_if_needed() ? std::max<int64_t>(missing, 0) : 0);
  };
  const Size margins{margin(image.width, size.width), margin(image.height, size.height)};
  const Size padded{image.width + 2 * margins.width, image.height + 2 * margins.height};
  RETURN_IF_ERROR(Within("padding", CheckSides(padded.width, padded.height)));
  if (padded.width < size.width || padded.height < size.height) {
    return BadRequest("width ", size.width, " and height ", size.height, " do not fit the ",
                      image.width, "x", image.height, " image; set pad_if_needed to pad it");
  }
  std::vector<v1::Step> steps;
  if (margins.width > 0 || margins.height > 0) {
    v1::Pad& pad = *steps.emplace_back().mutable_pad();
    pad.set_left(static_cast<int>(margins.width));
    pad.set_right(pad.left());
    pad.set_top(static_cast<int>(margins.height));
    pad.set_bottom(pad.top());
    pad.set_border(random.border());
    *pad.mutable_fill() = random.fill();
  }
  PlaceAnywhere(size, padded, dice, *steps.emplace_back().mutable_crop());
  return steps;
}

DrawnSteps DrawErasing(const v1::Step& step, std::span<const Argument> inputs, Dice& dice) {
  const v1::RandomErasing& random = step.random_erasing();
  RETURN_IF_ERROR(CheckComputedImage(inputs[0].desc));
  const ImageShape image(inputs[0].desc.shape);
  ASSIGN_OR_RETURN(const Interval scale, IntervalOf("scale", random.scale(), {0.02, 0.33}, {0, 1}));
  ASSIGN_OR_RETURN(const Interval ratio,
                   IntervalOf("ratio", random.ratio(), {0.3, 3.3}, kPositive));
  std::vector<v1::Step> steps;
  for (int tries = 0; tries < kMostTries && steps.empty(); ++tries) {
    const Size size = DrawSize(image, scale, {1 / ratio.high, 1 / ratio.low}, dice);
    if (size.width >= image.width || size.height >= image.height) continue;
    if (size.width == 0 || size.height == 0) break;
    v1::Erase& erase = *steps.emplace_back().mutable_erase();
    PlaceAnywhere(size, {image.width, image.height}, dice, erase);
    *erase.mutable_fill() = random.fill();
    erase.set_stddev(random.stddev());
    if (random.stddev() != 0) erase.set_seed(static_cast<int64_t>(dice.Bits() >> 1));
  }
  return steps;
}

}  // namespace

Operator RandomResizedCropOperator() { return {.draw = DrawResizedCrop}; }
Operator RandomCropOperator() { return {.draw = DrawCrop}; }
Operator RandomErasingOperator() { return {.draw = DrawErasing}; }

}  // namespace pixmill
