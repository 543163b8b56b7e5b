#include <cmath>

#include "kernels/otsu.cl"
#include "server/base/stored_value.h"
#include "server/ops/blurs.h"
#include "server/ops/operators.h"
#include "server/ops/reduction.h"
#include "server/plan/axes.h"

namespace pixmill {
namespace {

using v1::Threshold;

bool IsAdaptive(const Threshold& threshold) {
  return threshold.method() == Threshold::ADAPTIVE_MEAN ||
         threshold.method() == Threshold::ADAPTIVE_GAUSSIAN;
}

bool HoldsRealValues(const TensorDesc& desc) { return IsFloat(desc.dtype) || desc.quantization; }

float MaxValueOf(const Threshold& threshold, const TensorDesc& desc) {
  if (threshold.has_max_value()) return static_cast<float>(threshold.max_value());
  return HoldsRealValues(desc) ? 1 : static_cast<float>(HighestOf(desc.dtype));
}

Status CheckMethod(const Threshold& threshold, const TensorDesc& input) {
  const bool fixed = !IsAdaptive(threshold) && threshold.method() != Threshold::OTSU;
  if (fixed && !threshold.has_level()) return BadRequest("level is required by the FIXED method");
  if (!fixed && threshold.has_level()) return BadRequest("level is only for the FIXED method");
  if (!IsAdaptive(threshold) && (threshold.size() != 0 || threshold.offset() != 0)) {
    return BadRequest(threshold.size() != 0 ? "size" : "offset", " is only for an ADAPTIVE method");
  }
  if (fixed) return CheckComputable(input.dtype);
  RETURN_IF_ERROR(CheckComputedImage(input));
  if (IsAdaptive(threshold)) {
    if (threshold.mode() > Threshold::BINARY_INVERTED) {
      return BadRequest("mode must be BINARY or BINARY_INVERTED for an ADAPTIVE method");
    }
    if (threshold.size() == 1) return BadRequest("size must be 3 or more, not 1");
    return CheckOddWindowSide("size", threshold.size(), kLongestSeparableSide);
  }
  if (!IsPlainBytes(input)) {
    return BadRequest("inputs: the method OTSU takes UINT8 without a quantization, not ",
                      ToString(input));
  }
  if (IsWide(input.elements())) {
    return OverLimit("inputs: ", ToString(input), " has more values than the method OTSU counts");
  }
  return OkStatus();
}

StatusOr<TensorDesc> Infer(const v1::Step& step, std::span<const Argument> inputs,
                           const Limits& /*limits*/) {
  const Threshold& threshold = step.threshold();
  RETURN_IF_ERROR(CheckEnum("method", threshold.method()));
  RETURN_IF_ERROR(CheckEnum("mode", threshold.mode()));
  RETURN_IF_ERROR(CheckFitsFloat("level", threshold.level()));
  RETURN_IF_ERROR(CheckFitsFloat("max_value", threshold.max_value()));
  RETURN_IF_ERROR(CheckFitsFloat("offset", threshold.offset()));
  RETURN_IF_ERROR(CheckMethod(threshold, inputs[0].desc));
  return inputs[0].desc;
}

// `level` is as PixelStep::given.
PixelProgram ProgramAt(std::vector<float> level, const Threshold& threshold,
                       const TensorDesc& desc) {
  const float most = MaxValueOf(threshold, desc);
  PixelStep step{.op = kPixelSelect, .given = std::move(level), .data = {0, most, 0, 0}};
  if (threshold.mode() == Threshold::BINARY_INVERTED) step.data = {0, 0, 0, most};
  if (threshold.mode() == Threshold::TO_ZERO) step.data = {1, 0, 0, 0};
  if (threshold.mode() == Threshold::TO_ZERO_INVERTED) step.data = {0, 0, 1, 0};
  if (threshold.mode() == Threshold::TRUNCATE) step = {kPixelMin, step.given};
  PixelProgram program;
  AppendDequantize(desc, program);
  program.steps.push_back(std::move(step));
  AppendRounding(desc, program);
  return program;
}

// Each channel of each image has its own, which the view repeats for every pixel.
View OtsuLevels(PlanBuilder& builder, Value& input) {
  const Shape shape = input.desc().shape;
  const ImageShape image(shape);
  const ReducedAxes pixels{.mask = 1U << image.row_axis | 1U << image.column_axis,
                           .output = {image.images, image.channels},
                           .elements = image.height * image.width};
  Value counts = CountLevels(builder, input, pixels);
  View levels = builder.NewTensor(DataType::kUint8, pixels.output);
  constexpr int64_t kWorkPerLevel = 2048;
  builder.AddLaunch(Kernel("otsu", kOtsuLevels),
                    WithGroupWork(kOtsuLevels * kWorkPerLevel,
                                  MakeRow(ElementCount(pixels.output),
                                          {Write(levels), Read(counts.Dense(builder))},
                                          OtsuParams{pixels.elements})));
  levels.shape = shape;
  levels.strides.assign(shape.size(), 0);
  if (image.row_axis > 0) levels.strides[0] = image.channels;
  if (image.channel_axis >= 0) levels.strides[image.channel_axis] = 1;
  return levels;
}

Stencil AdaptiveStencil(const Threshold& threshold, const TensorDesc& image) {
  const int size = threshold.size();
  Stencil stencil = threshold.method() == Threshold::ADAPTIVE_MEAN
                        ? BoxStencil(size, size)
                        : GaussianStencil(0, size, size, /*fixed_point=*/false);
  const bool inverted = threshold.mode() == Threshold::BINARY_INVERTED;
  double offset = threshold.offset();
  // OpenCV's rule, by which the two modes are not each other's opposite for a fractional offset.
  if (!HoldsRealValues(image)) offset = inverted ? std::floor(offset) : std::ceil(offset);
  const Quantization quantization = image.quantization.value_or(Quantization{});
  stencil.border = v1::Sampling::REPLICATE;
  stencil.blend = kBlendCompare;
  stencil.level = static_cast<float>(-offset) / quantization.scale;
  stencil.below = static_cast<float>(quantization.zero_point);
  stencil.above = MaxValueOf(threshold, image) / quantization.scale;
  if (image.quantization) stencil.above = std::nearbyint(stencil.above) + stencil.below;
  if (inverted) std::swap(stencil.above, stencil.below);
  return stencil;
}

StatusOr<Value> Lower(const v1::Step& step, std::span<Value> inputs, const TensorDesc& output,
                      PlanBuilder& builder) {
  const Threshold& threshold = step.threshold();
  if (IsAdaptive(threshold)) {
    return ApplyStencil(builder, inputs[0], AdaptiveStencil(threshold, output), output);
  }
  if (threshold.method() == Threshold::OTSU) {
    PixelProgram program = ProgramAt({}, threshold, output);
    program.tensor = {OtsuLevels(builder, inputs[0]), {}};
    // Only a producer can read a second tensor. This one leaves each pixel as it is.
    ASSIGN_OR_RETURN(Value result, ApplyStencil(builder, inputs[0], {.weights = {1}}, output));
    result.Apply(builder, program, output);
    return result;
  }
  const double level = HoldsRealValues(output) ? threshold.level() : std::floor(threshold.level());
  inputs[0].Apply(builder, ProgramAt({static_cast<float>(level)}, threshold, output), output);
  return std::move(inputs[0]);
}

}  // namespace

Operator ThresholdOperator() { return {.infer = Infer, .lower = Lower}; }

}  // namespace pixmill
