#include <cmath>

#include "kernels/moments.cl"
#include "kernels/standardize.cl"
#include "server/base/checked.h"
#include "server/ops/convert.h"
#include "server/ops/feature_maps.h"
#include "server/ops/operators.h"
#include "server/plan/axes.h"
#include "server/plan/element_work.h"

namespace pixmill {
namespace {

StatusOr<TensorDesc> Infer(const v1::Step& step, std::span<const Argument> inputs,
                           const Limits& /*limits*/) {
  const v1::InstanceNorm& norm = step.instance_norm();
  RETURN_IF_ERROR(CheckFeatureMaps(inputs[0].desc));
  const int64_t channels = ImageShape(inputs[0].desc.shape).channels;
  RETURN_IF_ERROR(CheckPerChannel("weight", norm.weight_size(), channels));
  RETURN_IF_ERROR(CheckPerChannel("bias", norm.bias_size(), channels));
  if (!AllFinite(norm.weight()) || !AllFinite(norm.bias())) {
    return BadRequest("weight and bias must be finite");
  }
  if (!std::isfinite(norm.epsilon()) || norm.epsilon() < 0) {
    return BadRequest("epsilon must be finite and at least 0, not ", norm.epsilon());
  }
  return InFloats(inputs[0].desc);
}

// Of a dense [N,H,W,C]: for each image and channel, the mean and the sum of squared distances.
View MomentsOf(PlanBuilder& builder, const View& images) {
  constexpr int kGroup = 128;
  const int64_t channels = images.shape[3];
  const int64_t pixels = images.shape[1] * images.shape[2];
  View entries = images;
  for (int64_t entry_pixels = 1; entry_pixels == 1 || entry_pixels < pixels;
       entry_pixels *= kMergedEntries) {
    const int64_t count = CeilDiv(pixels, entry_pixels);
    const int64_t outputs = CeilDiv(count, kMergedEntries);
    const View merged =
        builder.NewTensor(DataType::kFloat32, {images.shape[0], outputs, channels, 2});
    const MomentsParams params{
        DivisorOf(channels), DivisorOf(outputs), ElementCount(merged.shape) / 2, count, pixels,
        entry_pixels};
    const int64_t per_entry = 8 + WorkOfConversion(entries.dtype, builder.traits());
    builder.AddLaunch(
        Kernel(
            "moments", kGroup,
            {{"SRC", entries.dtype}, {"WIDE", IsWide(params.items)}, {"MERGES", entry_pixels > 1}}),
        WithGroupWork(
            per_entry * kMergedEntries * kGroup,
            MakeRow(CeilDiv(params.items, kGroup), {Write(merged), Read(entries)}, params)));
    entries = merged;
  }
  return entries;
}

StatusOr<Value> Lower(const v1::Step& step, std::span<Value> inputs, const TensorDesc& output,
                      PlanBuilder& builder) {
  if (output.elements() == 0) return Value(output, builder.NewTensor(output.dtype, output.shape));
  const v1::InstanceNorm& norm = step.instance_norm();
  const View source =
      AsFourAxes(ConvertValue(builder, std::move(inputs[0]), output).Dense(builder));
  const View moments = MomentsOf(builder, source);
  const auto record = [&norm, source, moments](PlanBuilder& builder, const Store& store) {
    PixelProgram own;
    for (const auto& [op, values] :
         {std::pair(kPixelMultiply, &norm.weight()), {kPixelAdd, &norm.bias()}}) {
      if (!values->empty()) own.steps.push_back({op, {values->begin(), values->end()}});
    }
    AppendRounding({source.dtype}, own);
    const RunTarget target(store, source, std::move(own));
    const StandardizeParams params{target.params(),
                                   1 / static_cast<float>(source.shape[1] * source.shape[2]),
                                   norm.has_epsilon() ? norm.epsilon() : 1e-5F};
    constexpr int64_t kWork = 8;
    target.Record(builder, "standardize", {}, {Read(moments)}, params,
                  kWork + WorkOfConversion(source.dtype, builder.traits()));
  };
  Producer producer = RunProducer(output.shape, record);
  producer.window_axes = 0;
  return Value(output, std::move(producer));
}

}  // namespace

Operator InstanceNormOperator() { return {.infer = Infer, .lower = Lower}; }

}  // namespace pixmill
