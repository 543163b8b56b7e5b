#include "kernels/sharpness.cl"

#include "server/ops/color.h"
#include "server/ops/operators.h"

namespace pixmill {
namespace {

StatusOr<TensorDesc> Infer(const v1::Step& step, std::span<const Argument> inputs,
                           const Limits& /*limits*/) {
  return InferEnhanced(step.sharpness(), inputs[0].desc);
}

StatusOr<Value> Lower(const v1::Step& step, std::span<Value> inputs, const TensorDesc& output,
                      PlanBuilder& builder) {
  const auto factor = static_cast<float>(step.sharpness().factor());
  const View source = inputs[0].Strided(builder);
  return ImageValue(output, [factor, source](PlanBuilder& builder, const Store& store) {
    constexpr int kTileHeight = 32;
    ImageTarget target(store, source.dtype, kTileHeight);
    target.set_taps(9, source.dtype);
    target.set_whole_tiles();
    target.Record(builder, "sharpness", kImageGroup, {}, {Read(source)},
                  SharpnessParams{target.params(), LayoutOf(source), factor, 0});
  });
}

}  // namespace

Operator SharpnessOperator() { return {.infer = Infer, .lower = Lower}; }

}  // namespace pixmill
