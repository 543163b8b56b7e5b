#include "server/ops/pad.h"

#include <algorithm>

#include "server/ops/operators.h"
#include "server/plan/motion.h"

namespace pixmill {
namespace {

StatusOr<TensorDesc> Infer(const v1::Step& step, std::span<const Argument> inputs,
                           const Limits& /*limits*/) {
  const v1::Pad& pad = step.pad();
  RETURN_IF_ERROR(CheckImage(inputs[0].desc));
  const ImageShape image(inputs[0].desc.shape);
  RETURN_IF_ERROR(CheckEnum("border", pad.border()));
  RETURN_IF_ERROR(CheckPerChannel("fill", pad.fill_size(), image.channels));
  for (const auto& [field, pixels] : {std::pair{"left", pad.left()},
                                      {"top", pad.top()},
                                      {"right", pad.right()},
                                      {"bottom", pad.bottom()}}) {
    if (pixels < 0) {
      return BadRequest(field, " must be at least 0, not ", pixels, "; crop removes pixels");
    }
  }
  RETURN_IF_ERROR(CheckSides(image.width, image.height));
  const int64_t width = image.width + pad.left() + pad.right();
  const int64_t height = image.height + pad.top() + pad.bottom();
  RETURN_IF_ERROR(CheckSides(width, height));
  return WithSize(inputs[0].desc, width, height);
}

// Has no more of a file decoded than the stored window reads.
void DecodeOnlyWhatIsRead(PlanBuilder& builder, const Store& store, Padding& padding) {
  View& source = *padding.source;
  if (!builder.MayShrinkTo(source) || padding.border == v1::Sampling::PERIODIC) return;
  const auto narrow = [&](int axis, int64_t& corner) {
    const int64_t size = source.shape[axis];
    const int64_t start = store.start[axis] - corner;
    const int64_t end = start + store.to.shape[axis];
    // A reflection reaches as far into the image as the window lies beyond it.
    const int64_t first = std::clamp<int64_t>(std::min(start, 2 * size - end - 1), 0, size - 1);
    source.shape[axis] = std::clamp(std::max(end, 1 - start), first + 1, size) - first;
    source.offset += first * source.strides[axis];
    corner += first;
  };
  const ImageShape image(source.shape);
  narrow(image.column_axis, padding.left);
  narrow(image.row_axis, padding.top);
  builder.ShrinkTo(source);
}

StatusOr<Value> Lower(const v1::Step& step, std::span<Value> inputs, const TensorDesc& output,
                      PlanBuilder& builder) {
  const v1::Pad& pad = step.pad();
  if (output == inputs[0].desc()) return std::move(inputs[0]);
  Padding padding{.left = pad.left(), .top = pad.top()};
  if (pad.border() != v1::Sampling::BORDER_UNSPECIFIED) padding.border = pad.border();
  ASSIGN_OR_RETURN(padding.fill, StoredPixel(builder, pad.fill(), output));
  return Padded(builder, std::move(inputs[0]), std::move(padding), output);
}

Motion MotionOf(const v1::Step& step, std::span<const Argument> inputs,
                const TensorDesc& /*output*/) {
  v1::Step replay;
  *replay.mutable_pad() = step.pad();
  return MovingImage(inputs[0].desc, Shift(step.pad().left(), step.pad().top()), std::move(replay));
}

}  // namespace

Value Padded(PlanBuilder& builder, Value image, Padding padding, const TensorDesc& output) {
  image = InWords(builder, std::move(image));
  padding.dtype = image.desc().dtype;
  if (image.desc().elements() > 0) padding.source = image.Strided(builder);
  const ImageShape size(output.shape);
  Value padded = ImageValue(WithSize(image.desc(), size.width, size.height),
                            [padding](PlanBuilder& builder, const Store& store) mutable {
                              if (padding.source) DecodeOnlyWhatIsRead(builder, store, padding);
                              RecordPadding(builder, padding, store);
                            });
  return FromWords(builder, std::move(padded), output);
}

Operator PadOperator() { return {.infer = Infer, .lower = Lower, .motion = MotionOf}; }

}  // namespace pixmill
