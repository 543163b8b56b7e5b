// The host side of kernels/stencil.cl: each pixel from its neighbourhood, channel by channel.
#pragma once

#include <vector>

#include "kernels/lib/fold.h"
#include "server/ops/image.h"

namespace pixmill {

struct Stencil {
  FoldKind fold = kFoldSum;
  // Both odd; the pixel is in the middle.
  int width = 1;
  int height = 1;
  // If so, `weights` has `width` for a row and then `height` for a column, and their products
  // apply.
  bool separable = false;
  // Row-major. A sum weighs its taps, and the extremes take those whose weight is not 0.
  std::vector<float> weights;
  // REFLECT_101 if unspecified. CONSTANT reads 0.
  v1::Sampling::Border border = v1::Sampling::BORDER_UNSPECIFIED;
};

// `output` has the image's shape. Quantized images are read and written as real values.
StatusOr<Value> ApplyStencil(PlanBuilder& builder, Value& image, Stencil stencil,
                             const TensorDesc& output);

}  // namespace pixmill
