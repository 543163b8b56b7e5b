// The blurs that several operators build on, with OpenCV's weights.
#pragma once

#include "server/ops/stencil.h"

namespace pixmill {

// Whether OpenCV would filter the image in fixed point.
inline bool IsPlainBytes(const TensorDesc& image) {
  return image.dtype == DataType::kUint8 && !image.quantization;
}

// The sides are odd. A `sigma` of 0 follows from each. In fixed point the weights are whole 256ths,
// which makes every sum of bytes exact in FLOAT32.
Stencil GaussianStencil(double sigma, int width, int height, bool fixed_point);

Stencil BoxStencil(int width, int height);

}  // namespace pixmill
