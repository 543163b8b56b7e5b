#include "kernels/remap.cl"
#include "server/ops/alpha.h"
#include "server/ops/image.h"
#include "server/ops/operators.h"
#include "server/ops/warp_pillow.h"
#include "server/plan/motion.h"

namespace pixmill {
namespace {

StatusOr<TensorDesc> Infer(const v1::Step& step, std::span<const Argument> inputs,
                           const Limits& /*limits*/) {
  const TensorDesc& image = inputs[0].desc;
  const TensorDesc& map = inputs[1].desc;
  RETURN_IF_ERROR(CheckComputedImage(image));
  RETURN_IF_ERROR(CheckSampling(step.remap().sampling(), ImageShape(image.shape).channels));
  RETURN_IF_ERROR(CheckAlphaType(step.remap().premultiply_alpha(), image));
  if (IsPillows(step.remap().sampling())) {
    return BadRequest("sampling.interpolation must be NEAREST, LINEAR or CUBIC");
  }
  if (map.dtype != DataType::kFloat32 || map.rank() != 3 || map.shape[2] != 2) {
    return BadRequest("inputs: the map must be FLOAT32 [H,W,2], not ", ToString(map));
  }
  RETURN_IF_ERROR(Within("the map", CheckComputedImage(map)));
  return WithSize(image, map.shape[1], map.shape[0]);
}

StatusOr<Value> Remapped(const v1::Sampling& sampling, std::span<Value> inputs,
                         const TensorDesc& output, PlanBuilder& builder) {
  ASSIGN_OR_RETURN(const auto border_value, StoredPixel(builder, sampling.border_value(), output));
  const View source = inputs[0].Strided(builder);
  const View map = inputs[1].Strided(builder);
  return ImageValue(output, [=](PlanBuilder& builder, const Store& store) {
    const int interpolation = InterpolationOf(sampling);
    const DeviceTraits& traits = builder.traits();
    ImageTarget target(store, output.dtype, traits.Tuned("remap.tile_height"));
    const DataType type =
        interpolation == v1::Sampling::NEAREST ? target.PassBitsThrough() : output.dtype;
    target.set_taps(TapsOf(sampling), type);
    target.Record(
        builder, "remap", traits.Tuned("remap.group"),
        {{"SRC", type},
         {"INTERPOLATION", interpolation},
         {"PACKED_SOURCE", FitsSourceBox(source)},
         {"PTX", traits.Tuned("ptx")}},
        {Read(source), Read(map), builder.Constant(border_value)},
        RemapParams{target.params(), LayoutOf(source), LayoutOf(map), BorderOf(sampling)});
  });
}

StatusOr<Value> Lower(const v1::Step& step, std::span<Value> inputs, const TensorDesc& output,
                      PlanBuilder& builder) {
  return SampleWithAlpha(
      builder, step.remap().premultiply_alpha(), inputs[0], step.remap().sampling(),
      [&](const v1::Sampling& sampling) { return Remapped(sampling, inputs, output, builder); });
}

Motion MotionOf(const v1::Step& /*step*/, std::span<const Argument> /*inputs*/,
                const TensorDesc& /*output*/) {
  return Untraceable("moves each pixel by a map");
}

}  // namespace

Operator RemapOperator() { return {.infer = Infer, .lower = Lower, .motion = MotionOf}; }

}  // namespace pixmill
