// The operators that give each level a new one, whatever the rest of the image is like.
#include <algorithm>
#include <cmath>
#include <functional>

#include "kernels/lib/adjust.h"
#include "server/base/stored_value.h"
#include "server/ops/color.h"
#include "server/ops/operators.h"

namespace pixmill {
namespace {

// Bytes go through a table, so that all of these operators share one kernel.
Value Retone(PlanBuilder& builder, Value& image, const std::function<int(int)>& of_byte,
             std::vector<PixelStep> of_float) {
  const TensorDesc desc = image.desc();
  const ImageShape shape(desc.shape);
  const bool alpha = shape.channels > ColorsOf(desc);
  PixelProgram program{.channel_axis = alpha ? shape.channel_axis : -1};
  if (IsFloat(desc.dtype)) {
    program.steps = std::move(of_float);
    AppendRounding(desc, program);
  } else {
    std::vector<float> tables(size_t{kLevels} * (alpha ? 2 : 1));
    for (int i = 0; i < std::ssize(tables); ++i) {
      tables[i] = static_cast<float>(i < kLevels ? of_byte(i) : i - kLevels);
    }
    program.steps = {LookUpStep(std::move(tables))};
    program.steps[0].given = ForColors(desc, 0, kLevels);
  }
  image.Apply(builder, program, desc);
  return std::move(image);
}

StatusOr<TensorDesc> InferBrightness(const v1::Step& step, std::span<const Argument> inputs,
                                     const Limits& /*limits*/) {
  return InferEnhanced(step.brightness(), inputs[0].desc);
}

StatusOr<Value> LowerBrightness(const v1::Step& step, std::span<Value> inputs,
                                const TensorDesc& output, PlanBuilder& builder) {
  const auto factor = static_cast<float>(step.brightness().factor());
  PixelProgram scaling{.steps = {{kPixelMultiply, ForColors(output, factor, 1)}}};
  AppendColorClamp(output, scaling);
  const auto scaled = [&](int level) {
    return static_cast<int>(std::min(factor * static_cast<float>(level), 255.0F));
  };
  return Retone(builder, inputs[0], scaled, std::move(scaling.steps));
}

StatusOr<Value> LowerInvert(const v1::Step& /*step*/, std::span<Value> inputs,
                            const TensorDesc& output, PlanBuilder& builder) {
  return Retone(builder, inputs[0], [](int level) { return 255 - level; },
                {{kPixelMultiply, ForColors(output, -1, 1)}, {kPixelAdd, ForColors(output, 1, 0)}});
}

StatusOr<TensorDesc> InferPosterize(const v1::Step& step, std::span<const Argument> inputs,
                                    const Limits& limits) {
  if (!step.posterize().has_bits()) return BadRequest("bits is required");
  if (const int bits = step.posterize().bits(); bits < 0 || bits > 8) {
    return BadRequest("bits must be from 0 to 8, not ", bits);
  }
  return InferColorImage(step, inputs, limits);
}

StatusOr<Value> LowerPosterize(const v1::Step& step, std::span<Value> inputs,
                               const TensorDesc& output, PlanBuilder& builder) {
  const int bits = step.posterize().bits();
  return Retone(builder, inputs[0], [&](int level) { return level & -(kLevels >> bits); },
                {{kPixelPosterize, ForColors(output, static_cast<float>(1 << bits), 0)}});
}

StatusOr<TensorDesc> InferSolarize(const v1::Step& step, std::span<const Argument> inputs,
                                   const Limits& limits) {
  if (!std::isfinite(static_cast<float>(step.solarize().threshold()))) {
    return BadRequest("threshold must be finite, and fit FLOAT32");
  }
  if (step.solarize().has_add()) {
    if (!(step.solarize().add() >= 0)) return BadRequest("add must be 0 or more");
    if (IsFloat(inputs[0].desc.dtype)) return BadRequest("add takes only UINT8");
  }
  return InferColorImage(step, inputs, limits);
}

StatusOr<Value> LowerSolarize(const v1::Step& step, std::span<Value> inputs,
                              const TensorDesc& output, PlanBuilder& builder) {
  const double middle = IsFloat(output.dtype) ? 0.5 : 128;
  const double threshold = step.solarize().has_threshold() ? step.solarize().threshold() : middle;
  const float highest_kept = std::nextafter(static_cast<float>(threshold), -INFINITY);
  const auto of_byte = [&](int level) {
    if (!step.solarize().has_add()) return level < threshold ? level : 255 - level;
    return level < threshold ? static_cast<int>(std::min(level + step.solarize().add(), 255.0))
                             : level;
  };
  return Retone(builder, inputs[0], of_byte,
                {{.op = kPixelSelect,
                  .given = ForColors(output, highest_kept, INFINITY),
                  .data = {-1, 1, 1, 0}}});
}

StatusOr<TensorDesc> InferLookUp(const v1::Step& step, std::span<const Argument> inputs,
                                 const Limits& /*limits*/) {
  const v1::LookUp& look_up = step.look_up();
  const TensorDesc& input = inputs[0].desc;
  if (input.dtype != DataType::kUint8 || input.quantization) {
    return BadRequest("inputs: a plain UINT8 is looked up, not ", ToString(input));
  }
  const int64_t entries = look_up.table_size();
  const bool for_each =
      input.rank() > 0 && entries % kLevels == 0 && entries / kLevels == input.shape.back();
  if (entries == 0 || (entries > kLevels && !for_each)) {
    return BadRequest("table has ", entries,
                      " values; give 1 to 256, or 256 for each entry of the ", "last axis of ",
                      ToString(input.shape));
  }
  // A table's place is a float.
  if (constexpr int64_t kMost = 1 << 24; entries > kMost) {
    return OverLimit("table has ", entries, " values, over the fixed limit of ", kMost);
  }
  ASSIGN_OR_RETURN(const DataType dtype, ResultType(look_up.dtype(), DataType::kUint8));
  return TensorDesc{dtype, input.shape};
}

StatusOr<Value> LowerLookUp(const v1::Step& step, std::span<Value> inputs, const TensorDesc& output,
                            PlanBuilder& builder) {
  std::vector<float> tables(step.look_up().table().begin(), step.look_up().table().end());
  for (float& entry : tables) {
    uint8_t stored[sizeof(float)];
    StoreElement(output.dtype, entry, stored);
    entry = static_cast<float>(LoadElement(output.dtype, stored));
  }
  if (tables.size() < kLevels) tables.resize(kLevels, tables.back());
  const int channel_axis = tables.size() > kLevels ? output.rank() - 1 : -1;
  inputs[0].Apply(builder, {{LookUpStep(std::move(tables))}, channel_axis}, output);
  return std::move(inputs[0]);
}

}  // namespace

Operator BrightnessOperator() { return {.infer = InferBrightness, .lower = LowerBrightness}; }
Operator InvertOperator() { return {.infer = InferColorImage, .lower = LowerInvert}; }
Operator PosterizeOperator() { return {.infer = InferPosterize, .lower = LowerPosterize}; }
Operator SolarizeOperator() { return {.infer = InferSolarize, .lower = LowerSolarize}; }
Operator LookUpOperator() { return {.infer = InferLookUp, .lower = LowerLookUp}; }

}  // namespace pixmill
