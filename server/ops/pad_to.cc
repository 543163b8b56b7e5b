// PadTo's two operators: the padded tensor, and its mask.
#include <algorithm>

#include "server/base/checked.h"
#include "server/ops/operators.h"
#include "server/ops/pad.h"
#include "server/plan/motion.h"
#include "server/plan/padding.h"
#include "server/plan/wire_tensor.h"

namespace pixmill {
namespace {

struct PaddedAxis {
  int axis = 0;
  int64_t input = 0;
  int64_t output = 0;
  int64_t before = 0;
};

// An image's rows and columns, or the one axis.
using PaddedAxes = absl::InlinedVector<PaddedAxis, 2>;

StatusOr<PaddedAxis> PadAxis(const v1::PadTo& pad, const Shape& shape, int axis, const char* field,
                             int64_t wanted) {
  const int64_t size = shape[axis];
  if (wanted < 0) return BadRequest(field, " must be at least 0, not ", wanted);
  if (wanted > 0 && wanted < size && !pad.largest()) {
    return BadRequest(field, " is ", wanted, ", but the input's is ", size,
                      "; padding cannot make it smaller");
  }
  const int64_t padded = RoundUp(std::max(size, wanted), std::max(pad.multiple(), 1));
  RETURN_IF_ERROR(CheckSides(padded, 1));
  return PaddedAxis{axis, size, padded, pad.center() ? (padded - size) / 2 : 0};
}

StatusOr<PaddedAxes> PaddedAxesOf(const v1::Step& step, const TensorDesc& input) {
  const v1::PadTo& pad = PadToOf(step);
  if (pad.multiple() < 0) return BadRequest("multiple must be at least 0, not ", pad.multiple());
  if (pad.width() == 0 && pad.height() == 0 && pad.size() == 0 && pad.multiple() == 0 &&
      !pad.largest()) {
    return BadRequest("a size, multiple or largest is required");
  }
  if (!pad.has_axis()) {
    if (pad.size() != 0) return BadRequest("size needs an axis; an image has width and height");
    RETURN_IF_ERROR(CheckImage(input));
    const ImageShape image(input.shape);
    RETURN_IF_ERROR(CheckPerChannel("fill", pad.fill_size(), image.channels));
    ASSIGN_OR_RETURN(const PaddedAxis rows,
                     PadAxis(pad, input.shape, image.row_axis, "height", pad.height()));
    ASSIGN_OR_RETURN(const PaddedAxis columns,
                     PadAxis(pad, input.shape, image.column_axis, "width", pad.width()));
    return PaddedAxes{rows, columns};
  }
  if (pad.width() != 0 || pad.height() != 0 || step.layout() == v1::Step::CHW) {
    return BadRequest("axis is in place of width, height and layout; it takes a size");
  }
  if (pad.axis() < -input.rank() || pad.axis() >= input.rank()) {
    return BadRequest("axis ", pad.axis(), " is not an axis of ", ToString(input.shape));
  }
  if (pad.fill_size() > 1) return BadRequest("fill has one value when there is an axis");
  const int axis = (pad.axis() + input.rank()) % input.rank();
  ASSIGN_OR_RETURN(const PaddedAxis padded, PadAxis(pad, input.shape, axis, "size", pad.size()));
  return PaddedAxes{padded};
}

// The elements that one step along the axis takes.
int64_t ElementsAfter(const Shape& shape, int axis) {
  return ElementCount(Shape(shape.begin() + axis + 1, shape.end()));
}

StatusOr<TensorDesc> InferPadded(const v1::Step& step, std::span<const Argument> inputs,
                                 const Limits& /*limits*/) {
  TensorDesc output = inputs[0].desc;
  ASSIGN_OR_RETURN(const PaddedAxes axes, PaddedAxesOf(step, output));
  for (const PaddedAxis& padded : axes) output.shape[padded.axis] = padded.output;
  return output;
}

StatusOr<Value> LowerPadded(const v1::Step& step, std::span<Value> inputs, const TensorDesc& output,
                            PlanBuilder& builder) {
  Value& input = inputs[0];
  if (output == input.desc()) return std::move(input);
  if (output.elements() == 0) return Value(output, builder.NewTensor(output.dtype, output.shape));
  ASSIGN_OR_RETURN(const PaddedAxes axes, PaddedAxesOf(step, input.desc()));
  Padding padding{.left = axes.back().before};
  TensorDesc image = output;
  if (axes.size() == 2) {
    padding.top = axes[0].before;
  } else {
    // As an image, each of whose rows has the axis and all those after it.
    const int64_t inner = ElementsAfter(output.shape, axes[0].axis);
    const int64_t width = axes[0].output * inner;
    image.shape = {output.elements() / width, width};
    RETURN_IF_ERROR(CheckSides(width, image.shape[0]));
    input.Reshape(builder, {image.shape[0], axes[0].input * inner});
    padding.left *= inner;
  }
  ASSIGN_OR_RETURN(padding.fill, StoredPixel(builder, step.pad_to().fill(), image));
  Value padded = Padded(builder, std::move(input), std::move(padding), image);
  padded.Reshape(builder, output.shape);
  return padded;
}

Motion MotionOfPadded(const v1::Step& step, std::span<const Argument> inputs,
                      const TensorDesc& output) {
  const PaddedAxes axes = *PaddedAxesOf(step, inputs[0].desc);
  Motion motion = axes.size() == 2 ? MovingImage(output, kUnmoved) : KeepingAxes(output.rank());
  for (const PaddedAxis& padded : axes) {
    motion.axes[padded.axis].offset = static_cast<double>(padded.before);
  }
  return motion;
}

StatusOr<TensorDesc> InferMask(const v1::Step& step, std::span<const Argument> inputs,
                               const Limits& /*limits*/) {
  ASSIGN_OR_RETURN(const PaddedAxes axes, PaddedAxesOf(step, inputs[0].desc));
  TensorDesc mask{DataType::kBool};
  if (const int dtype = step.pad_mask().mask_dtype(); dtype != 0) {
    const StatusOr<DataType> parsed = ParseDataType(dtype);
    RETURN_IF_ERROR(Within("mask_dtype", parsed.status()));
    mask.dtype = *parsed;
  }
  for (const PaddedAxis& padded : axes) mask.shape.push_back(padded.output);
  return mask;
}

// It pads an image of ones, all of whose pixels lie in one place.
StatusOr<Value> LowerMask(const v1::Step& step, std::span<Value> inputs, const TensorDesc& output,
                          PlanBuilder& builder) {
  if (output.elements() == 0) return Value(output, builder.NewTensor(output.dtype, output.shape));
  ASSIGN_OR_RETURN(PaddedAxes axes, PaddedAxesOf(step, inputs[0].desc()));
  if (axes.size() == 1) axes.insert(axes.begin(), {.input = 1, .output = 1});
  Doubles one;
  one.Add(1);
  ASSIGN_OR_RETURN(std::vector<uint8_t> pixel, StoredPixel(builder, one, {output.dtype, {1, 1}}));
  const int64_t words = SizeOf(output.dtype) == 8 ? 2 : 1;
  const TensorDesc image{words == 2 ? DataType::kInt32 : output.dtype,
                         {axes[0].output, axes[1].output, words}};
  const Padding padding{
      .left = axes[1].before, .top = axes[0].before, .fill = std::vector<uint8_t>(pixel.size())};
  View ones{std::make_shared<BufferId>(builder.Constant(std::move(pixel)).buffer),
            image.dtype,
            {axes[0].input, axes[1].input, words},
            {0, 0, 1}};
  const TensorDesc desc{ones.dtype, ones.shape};
  Value mask = FromWords(builder, Padded(builder, {desc, std::move(ones)}, padding, image), output);
  mask.Reshape(builder, output.shape);
  return mask;
}

Motion MotionOfMask(const v1::Step& step, std::span<const Argument> inputs,
                    const TensorDesc& /*output*/) {
  const PaddedAxes axes = *PaddedAxesOf(step, inputs[0].desc);
  Motion motion = Untraceable("keeps only one axis");
  motion.axes.resize(inputs[0].desc.shape.size());
  for (int i = 0; i < std::ssize(axes); ++i) {
    motion.axes[axes[i].axis] = {.to = i, .offset = static_cast<double>(axes[i].before)};
  }
  if (axes.size() == 2) motion.row_axis = axes[0].axis;
  return motion;
}

}  // namespace

Operator PadToOperator() {
  return {.infer = InferPadded, .lower = LowerPadded, .motion = MotionOfPadded};
}

Operator PadMaskOperator() {
  return {.reads = Operator::Reads::kShape,
          .infer = InferMask,
          .lower = LowerMask,
          .motion = MotionOfMask};
}

}  // namespace pixmill
