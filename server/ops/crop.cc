#include <algorithm>
#include <cmath>

#include "server/ops/operators.h"
#include "server/ops/resample.h"
#include "server/plan/motion.h"

namespace pixmill {

Operator PadOperator();

namespace {

struct Window {
  int64_t x = 0;
  int64_t y = 0;
  int64_t width = 0;
  int64_t height = 0;

  bool IsInside(const ImageShape& image) const {
    return x >= 0 && y >= 0 && x + width <= image.width && y + height <= image.height;
  }
};

// In torchvision a cut rounds half to even, but padding has its odd pixel right or below.
int64_t CentredStart(int64_t length, int64_t size, bool round_down) {
  if (round_down) return (length - size) >> 1;
  if (size > length) return -((size - length) / 2);
  return std::llrint(static_cast<double>(length - size) / 2);
}

StatusOr<Window> WindowOf(const v1::Crop& crop, const ImageShape& image, const Tensor* sizes) {
  Window window{crop.x(), crop.y(), crop.width(), crop.height()};
  if (sizes != nullptr) {
    if (window.x != 0 || window.y != 0 || window.width != 0 || window.height != 0) {
      return BadRequest("x, y, width and height cannot be set together with a window input");
    }
    ASSIGN_OR_RETURN(const std::vector<int64_t> given,
                     ReadSizes(*sizes, 4, "[x, y, width, height]"));
    window = {given[0], given[1], given[2], given[3]};
  }
  if (window.width < 1 || window.height < 1) {
    return BadRequest("width ", window.width, " and height ", window.height, " must be at least 1");
  }
  if (crop.center()) {
    if (window.x != 0 || window.y != 0) return BadRequest("center is in place of x and y");
    window.x = CentredStart(image.width, window.width, crop.round_down());
    window.y = CentredStart(image.height, window.height, crop.round_down());
  } else if (crop.round_down()) {
    return BadRequest("round_down is for a window with center");
  }
  return window;
}

bool RepeatsImage(const v1::Crop& crop) { return crop.border() > v1::Sampling::CONSTANT; }

StatusOr<TensorDesc> Infer(const v1::Step& step, std::span<const Argument> inputs,
                           const Limits& /*limits*/) {
  const v1::Crop& crop = step.crop();
  RETURN_IF_ERROR(CheckImage(inputs[0].desc));
  const ImageShape image(inputs[0].desc.shape);
  RETURN_IF_ERROR(CheckPerChannel("fill", crop.fill_size(), image.channels));
  RETURN_IF_ERROR(CheckEnum("border", crop.border()));
  ASSIGN_OR_RETURN(const Window window, WindowOf(crop, image, SizesInput(inputs)));
  if (!window.IsInside(image)) {
    if (crop.fill().empty() && !RepeatsImage(crop)) {
      return BadRequest("the window at x ", window.x, ", y ", window.y, " of width ", window.width,
                        " and height ", window.height, " leaves the ", image.width, "x",
                        image.height, " image; set fill to pad it");
    }
    RETURN_IF_ERROR(CheckSides(window.width, window.height));
  }
  return WithSize(inputs[0].desc, window.width, window.height);
}

// Keeps the part of the axis that the window covers, or one pixel if it covers none, and gives
// where that lies in the window.
AxisScale CutAxis(PlanBuilder& builder, Value& image, int axis, int64_t start, int64_t size) {
  const int64_t length = image.desc().shape[axis];
  const int64_t first = std::clamp<int64_t>(start, 0, length - 1);
  const int64_t count = std::clamp<int64_t>(start + size, first + 1, length) - first;
  image.Slice(builder, axis, first, count);
  return {count, count, first - start};
}

// An image of a 64-bit type is filled as one of words with twice the channels.
View AsWords(const View& dense) {
  const ImageShape image(dense.shape);
  const Shape shape = {image.images, image.height, image.width, 2 * image.channels};
  return {dense.buffer, DataType::kInt32, shape, DenseStrides(shape), 2 * dense.offset};
}

// Pads the image until it holds the window. Only the window's part of that is computed.
StatusOr<Value> PaddedWindow(PlanBuilder& builder, Value& value, const Window& window,
                             v1::Sampling::Border border) {
  const ImageShape image(value.desc().shape);
  const int64_t left = std::max<int64_t>(-window.x, 0);
  const int64_t top = std::max<int64_t>(-window.y, 0);
  const int64_t width = left + std::max(window.x + window.width, image.width);
  const int64_t height = top + std::max(window.y + window.height, image.height);
  RETURN_IF_ERROR(CheckSides(width, height));
  v1::Step step;
  step.mutable_pad()->set_left(static_cast<int>(left));
  step.mutable_pad()->set_top(static_cast<int>(top));
  step.mutable_pad()->set_border(border);
  const TensorDesc whole = WithSize(value.desc(), width, height);
  ASSIGN_OR_RETURN(Value padded, PadOperator().lower(step, {&value, 1}, whole, builder));
  padded.Slice(builder, image.column_axis, left + window.x, window.width);
  padded.Slice(builder, image.row_axis, top + window.y, window.height);
  return padded;
}

StatusOr<Value> Lower(const v1::Step& step, std::span<Value> inputs, const TensorDesc& output,
                      PlanBuilder& builder) {
  Value& value = inputs[0];
  const ImageShape image(value.desc().shape);
  ASSIGN_OR_RETURN(const Window window, WindowOf(step.crop(), image, SizesInput(inputs)));
  builder.AddPlacement({.input_width = image.width,
                        .input_height = image.height,
                        .offset_x = static_cast<double>(-window.x),
                        .offset_y = static_cast<double>(-window.y)});
  if (RepeatsImage(step.crop()) && !window.IsInside(image)) {
    return PaddedWindow(builder, value, window, step.crop().border());
  }
  Resampling padding{.columns = CutAxis(builder, value, image.column_axis, window.x, window.width),
                     .rows = CutAxis(builder, value, image.row_axis, window.y, window.height)};
  if (window.IsInside(image)) return std::move(value);

  ASSIGN_OR_RETURN(padding.fill, StoredPixel(builder, step.crop().fill(), output));
  if (SizeOf(output.dtype) == 8) {
    const View padded = builder.NewTensor(output.dtype, output.shape);
    RecordResampling(builder, padding, AsWords(value.Dense(builder)), {Shape(4), AsWords(padded)});
    return Value(output, padded);
  }
  return ImageValue(
      output, [padding, source = value.Strided(builder)](PlanBuilder& builder, const Store& store) {
        RecordResampling(builder, padding, source, store);
      });
}

Motion MotionOf(const v1::Step& step, std::span<const Argument> inputs,
                const TensorDesc& /*output*/) {
  const Window window =
      *WindowOf(step.crop(), ImageShape(inputs[0].desc.shape), SizesInput(inputs));
  return MovingImage(inputs[0].desc,
                     Shift(static_cast<double>(-window.x), static_cast<double>(-window.y)));
}

}  // namespace

Operator CropOperator() {
  return {.reads = Operator::Reads::kSizes, .infer = Infer, .lower = Lower, .motion = MotionOf};
}

}  // namespace pixmill
