// Packs the weights of kernels/depthwise_vectors.cl as FLOAT32 [tap][channel].
//
// Operands: packed weights, weights. Options: SRC.
#include "kernels/lib/conv.h"

typedef struct {
  ImageLayout weights;  // An image for each channel.
  Divisor channels;
  Divisor taps_across;
} DepthwiseWeightsParams;

#ifdef __OPENCL_VERSION__

KERNEL(depthwise_weights) {
  FIND_ROW(DepthwiseWeightsParams);
  const uint index = group * GROUP + ITEM;
  uint y = index;
  const uint channel = TakeDigit(&y, params->channels);
  const uint x = TakeDigit(&y, params->taps_across);
  if (y >= params->weights.height) return;
  ((global float*)OPERAND(0))[index] =
      ReadElement(OPERAND(1) + channel * params->weights.image_stride +
                  y * params->weights.row_stride + x * params->weights.column_stride);
}

#endif
