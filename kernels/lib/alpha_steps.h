// The pixel program's steps between plain colours and colours times alpha. A pixel is grey and
// alpha, or with `rgb` three colours and alpha. Neither step changes alpha.
#pragma once

#include "kernels/lib/types.h"

INLINE void Premultiply(bool rgb, float opaque, float* pixel) {
  const float share = (rgb ? pixel[3] : pixel[1]) / opaque;
  UNROLL for (int i = 0; i < 3; ++i) pixel[i] *= i == 0 || rgb ? share : 1.0f;
}

// Bytes lose their fraction, as in Pillow. The added half keeps an inexact division from landing
// under a whole quotient.
INLINE void Unpremultiply(bool rgb, float opaque, float* pixel) {
  const float alpha = rgb ? pixel[3] : pixel[1];
  const float gain = opaque / alpha;
  UNROLL for (int i = 0; i < 3; ++i) {
    const float color = opaque == 255 ? floor((pixel[i] + 0.5f / 255) * gain) : pixel[i] * gain;
    pixel[i] = alpha > 0 && (i == 0 || rgb) ? color : pixel[i];
  }
}
