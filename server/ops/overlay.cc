// Paste, Blend and Composite, which put a second image on the first.
#include "kernels/overlay.cl"

#include <cfloat>
#include <cmath>

#include "server/ops/composition.h"
#include "server/ops/operators.h"
#include "server/plan/motion.h"

namespace pixmill {
namespace {

// `side` is 0 for the axis's start, 1 for its middle and 2 for its end.
int64_t StartOf(int side, int64_t room, int64_t offset) {
  return side == 0 ? offset : side == 1 ? (room >> 1) + offset : room - offset;
}

Rectangle BoxOf(const v1::Position& position, const TensorDesc& image, const TensorDesc& overlay) {
  const ImageShape below(image.shape);
  const ImageShape above(overlay.shape);
  // Gravities are numbered row by row.
  const int place = std::max(position.gravity() - v1::Position::TOP_LEFT, 0);
  return {StartOf(place % 3, below.width - above.width, position.x()),
          StartOf(place / 3, below.height - above.height, position.y()), above.width, above.height};
}

Status Unlike(const char* what, std::span<const Argument> inputs) {
  return BadRequest("inputs: the second must have the first's ", what, ", but they are ",
                    ToString(inputs[0].desc), " and ", ToString(inputs[1].desc));
}

Status CheckTypes(std::span<const Argument> inputs) {
  if (inputs[0].desc.dtype != inputs[1].desc.dtype) return Unlike("type", inputs);
  return inputs[0].desc.quantization == inputs[1].desc.quantization
             ? OkStatus()
             : Unlike("quantization", inputs);
}

Status CheckImages(std::span<const Argument> inputs) {
  for (const Argument& input : inputs) {
    RETURN_IF_ERROR(CheckImage(input.desc));
    const ImageShape image(input.desc.shape);
    RETURN_IF_ERROR(CheckSides(image.width, image.height));
  }
  const int64_t overlays = ImageShape(inputs[1].desc.shape).images;
  if (overlays != 1 && overlays != ImageShape(inputs[0].desc.shape).images) {
    return Unlike("number of images, or one", inputs);
  }
  return CheckTypes(inputs);
}

int64_t ChannelsOf(const Argument& image) { return ImageShape(image.desc.shape).channels; }

StatusOr<TensorDesc> InferPaste(const v1::Step& step, std::span<const Argument> inputs,
                                const Limits& /*limits*/) {
  RETURN_IF_ERROR(CheckImages(inputs));
  RETURN_IF_ERROR(CheckEnum("position.gravity", step.paste().position().gravity()));
  if (ChannelsOf(inputs[0]) != ChannelsOf(inputs[1])) return Unlike("channels", inputs);
  return inputs[0].desc;
}

StatusOr<Value> LowerPaste(const v1::Step& step, std::span<Value> inputs, const TensorDesc& output,
                           PlanBuilder& builder) {
  const Rectangle box = BoxOf(step.paste().position(), output, inputs[1].desc());
  const View overlay = InWords(builder, std::move(inputs[1])).Strided(builder);
  const auto record = [overlay, box](PlanBuilder& builder, const Store& store) {
    RecordPadding(builder, {overlay.dtype, overlay, box.left, box.top}, store);
  };
  Value pasted = WithBox(builder, InWords(builder, std::move(inputs[0])), box, record);
  return FromWords(builder, std::move(pasted), output);
}

// `overlay_lanes` is the kernel's option.
auto Mixer(PlanBuilder& builder, std::span<Value> inputs, const Rectangle& box,
           int64_t overlay_lanes, double weight) {
  return [=, source = inputs[0].Strided(builder), overlay = inputs[1].Strided(builder)](
             PlanBuilder& builder, const Store& store) {
    const DataType dtype = source.dtype;
    ImageTarget target(store, dtype, builder.traits().Tuned("compose.tile_height"));
    target.set_taps(overlay_lanes > 0 ? 6 : 3, dtype);
    target.Record(builder, "overlay", kImageGroup, {{"OVERLAY_LANES", overlay_lanes}},
                  {Read(source), Read(overlay)},
                  OverlayParams{target.params(), LayoutOf(source), LayoutOf(overlay),
                                static_cast<int>(box.left), static_cast<int>(box.top),
                                static_cast<float>(weight),
                                IsFloat(dtype) ? 1 : static_cast<float>(HighestOf(dtype))});
  };
}

double WeightOf(const v1::Blend& blend) { return blend.has_weight() ? blend.weight() : 0.5; }

StatusOr<TensorDesc> InferBlend(const v1::Step& step, std::span<const Argument> inputs,
                                const Limits& /*limits*/) {
  const TensorDesc& first = inputs[0].desc;
  RETURN_IF_ERROR(CheckComputedAsImage(first));
  RETURN_IF_ERROR(CheckTypes(inputs));
  if (const Shape& other = inputs[1].desc.shape; other != first.shape) {
    if (first.rank() != 4 || (other != Shape(first.shape.begin() + 1, first.shape.end()) &&
                              other != Shape{1, first.shape[1], first.shape[2], first.shape[3]})) {
      return Unlike("shape", inputs);
    }
    RETURN_IF_ERROR(CheckImages(inputs));
  }
  if (!(std::abs(WeightOf(step.blend())) <= FLT_MAX)) {
    return BadRequest("weight must fit FLOAT32, not ", WeightOf(step.blend()));
  }
  return first;
}

StatusOr<Value> LowerBlend(const v1::Step& step, std::span<Value> inputs, const TensorDesc& output,
                           PlanBuilder& builder) {
  if (output.elements() == 0) return std::move(inputs[0]);
  if (inputs[1].desc().shape == output.shape) {
    for (Value& input : inputs) input.Reshape(builder, AsImageShape(output.shape));
  }
  Value blended =
      ImageValue(inputs[0].desc(), Mixer(builder, inputs, {}, 0, WeightOf(step.blend())));
  blended.Reshape(builder, output.shape);
  return blended;
}

double OpacityOf(const v1::Composite& step) { return step.has_opacity() ? step.opacity() : 1; }

StatusOr<TensorDesc> InferComposite(const v1::Step& step, std::span<const Argument> inputs,
                                    const Limits& /*limits*/) {
  const TensorDesc& image = inputs[0].desc;
  RETURN_IF_ERROR(CheckImages(inputs));
  RETURN_IF_ERROR(CheckComputable(image.dtype));
  RETURN_IF_ERROR(CheckEnum("position.gravity", step.composite().position().gravity()));
  if (image.quantization || (!IsFloat(image.dtype) && LowestOf(image.dtype) < 0)) {
    return BadRequest("inputs: alpha needs a float, or a UINT8 or UINT16 that is not quantized, ",
                      "not ", ToString(image));
  }
  const int64_t below = ChannelsOf(inputs[0]);
  const int64_t above = ChannelsOf(inputs[1]);
  if (below > 4 || above > 4 || (below > 2) != (above > 2)) {
    return Unlike("one or three colour channels, each with or without alpha", inputs);
  }
  RETURN_IF_ERROR(CheckFraction("opacity", OpacityOf(step.composite())));
  return image;
}

StatusOr<Value> LowerComposite(const v1::Step& step, std::span<Value> inputs,
                               const TensorDesc& output, PlanBuilder& builder) {
  const TensorDesc& overlay = inputs[1].desc();
  const Rectangle box = BoxOf(step.composite().position(), output, overlay);
  const auto record =
      Mixer(builder, inputs, box, ImageShape(overlay.shape).channels, OpacityOf(step.composite()));
  return WithBox(builder, std::move(inputs[0]), box, record);
}

}  // namespace

Operator PasteOperator() {
  return {.infer = InferPaste, .lower = LowerPaste, .motion = FirstInPlace};
}
Operator BlendOperator() { return {.infer = InferBlend, .lower = LowerBlend}; }
Operator CompositeOperator() {
  return {.infer = InferComposite, .lower = LowerComposite, .motion = FirstInPlace};
}

}  // namespace pixmill
