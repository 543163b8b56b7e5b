// Noise and Erase, which may fill its box with noise.
#include "kernels/noise.cl"

#include <cfloat>
#include <cmath>

#include "server/ops/composition.h"
#include "server/ops/operators.h"

namespace pixmill {
namespace {

Status CheckStddev(double stddev) {
  if (stddev >= 0 && stddev <= FLT_MAX) return OkStatus();
  return BadRequest("stddev must be at least 0, and fit FLOAT32, not ", stddev);
}

void RecordNoise(PlanBuilder& builder, const Store& store, DataType dtype, const Operand& source,
                 NoiseParams params) {
  // The generator, a logarithm and a sine take as long as this many taps.
  constexpr int kTaps = 40;
  ImageTarget target(store, dtype, builder.traits().Tuned("compose.tile_height"));
  target.set_taps(kTaps, DataType::kFloat32);
  params.store = target.params();
  target.Record(builder, "noise", kImageGroup, {}, {source}, params);
}

StatusOr<std::vector<v1::Step>> DrawNoise(const v1::Step& step,
                                          std::span<const Argument> /*inputs*/, Dice& dice) {
  std::vector<v1::Step> steps(1);
  v1::Noise& noise = *steps[0].mutable_noise() = step.noise();
  // Of 53 bits, so that a report's JSON keeps it whole.
  if (!noise.has_seed()) noise.set_seed(static_cast<int64_t>(dice.Bits() >> 11));
  return steps;
}

StatusOr<TensorDesc> InferNoise(const v1::Step& step, std::span<const Argument> inputs,
                                const Limits& /*limits*/) {
  RETURN_IF_ERROR(CheckComputedAsImage(inputs[0].desc));
  RETURN_IF_ERROR(CheckStddev(step.noise().stddev()));
  if (!(std::abs(step.noise().mean()) <= FLT_MAX)) {
    return BadRequest("mean must fit FLOAT32, not ", step.noise().mean());
  }
  return inputs[0].desc;
}

StatusOr<Value> LowerNoise(const v1::Step& step, std::span<Value> inputs, const TensorDesc& output,
                           PlanBuilder& builder) {
  Value& value = inputs[0];
  if (output.elements() == 0) return std::move(value);
  value.Reshape(builder, AsImageShape(output.shape));
  const View source = value.Strided(builder);
  const NoiseParams params{.source = LayoutOf(source),
                           .seed = static_cast<uint64_t>(step.noise().seed()),
                           .mean = static_cast<float>(step.noise().mean()),
                           .stddev = static_cast<float>(step.noise().stddev())};
  Value noisy = ImageValue(value.desc(), [=](PlanBuilder& builder, const Store& store) {
    RecordNoise(builder, store, source.dtype, Read(source), params);
  });
  noisy.Reshape(builder, output.shape);
  return noisy;
}

StatusOr<TensorDesc> InferErase(const v1::Step& step, std::span<const Argument> inputs,
                                const Limits& /*limits*/) {
  const v1::Erase& erase = step.erase();
  RETURN_IF_ERROR(CheckImage(inputs[0].desc));
  const ImageShape image(inputs[0].desc.shape);
  RETURN_IF_ERROR(CheckSides(image.width, image.height));
  if (erase.width() < 0 || erase.height() < 0) {
    return BadRequest("width ", erase.width(), " and height ", erase.height(),
                      " must be at least 0");
  }
  RETURN_IF_ERROR(CheckPerChannel("fill", erase.fill_size(), image.channels));
  RETURN_IF_ERROR(CheckStddev(erase.stddev()));
  if (erase.stddev() > 0) RETURN_IF_ERROR(Within("stddev", CheckComputable(inputs[0].desc.dtype)));
  return inputs[0].desc;
}

StatusOr<Value> LowerErase(const v1::Step& step, std::span<Value> inputs, const TensorDesc& output,
                           PlanBuilder& builder) {
  const v1::Erase& erase = step.erase();
  Value image = InWords(builder, std::move(inputs[0]));
  Padding plain{image.desc().dtype};
  ASSIGN_OR_RETURN(plain.fill, StoredPixel(builder, erase.fill(), output));
  const NoiseParams noise{.source = {.channel_stride = SizeOf(output.dtype)},
                          .seed = static_cast<uint64_t>(erase.seed()),
                          .stddev = static_cast<float>(erase.stddev())};
  const auto record = [plain, noise](PlanBuilder& builder, const Store& store) {
    if (noise.stddev > 0) {
      RecordNoise(builder, store, plain.dtype, builder.Constant(plain.fill), noise);
    } else {
      RecordPadding(builder, plain, store);
    }
  };
  const Rectangle box{erase.x(), erase.y(), erase.width(), erase.height()};
  return FromWords(builder, WithBox(builder, std::move(image), box, record), output);
}

}  // namespace

Operator NoiseOperator() { return {.infer = InferNoise, .lower = LowerNoise, .draw = DrawNoise}; }
Operator EraseOperator() { return {.infer = InferErase, .lower = LowerErase}; }

}  // namespace pixmill
