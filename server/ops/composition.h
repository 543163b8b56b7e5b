// What the operators that compose images share: an image at an offset, and a box stored over
// another step's results.
#pragma once

#include "server/ops/image.h"

namespace pixmill {

struct Padding {
  DataType dtype = DataType::kUint8;
  // Without one, every pixel is the fill.
  std::optional<View> source;
  // Where the source's corner lies in the output.
  int64_t left = 0;
  int64_t top = 0;
  int border = v1::Sampling::CONSTANT;
  // From StoredPixel(). Needed only if a CONSTANT border is stored.
  std::vector<uint8_t> fill;
};

void RecordPadding(PlanBuilder& builder, const Padding& padding, const Store& store);

// The image, with `record` computing the part of `box` that lies in it. The image's own kernels
// still take the later steps, so the box adds only its own pixels to the cost.
Value WithBox(PlanBuilder& builder, Value image, const Rectangle& box,
              std::function<void(PlanBuilder&, const Store&)> record);

// The shape in which an image kernel takes any tensor element by element. It is the tensor's own
// for an image of a few channels.
Shape AsImageShape(const Shape& shape);
Status CheckComputedAsImage(const TensorDesc& desc);

// Kernels move an image of a 64-bit type as one of words, with twice the channels. Both leave any
// other as it is.
Value InWords(PlanBuilder& builder, Value image);
Value FromWords(PlanBuilder& builder, Value words, const TensorDesc& image);

}  // namespace pixmill
