// Packs weights for a direct convolution's matrix product. Options: those of lib/conv_weights.h.
#include "kernels/lib/conv_weights.h"

KERNEL(conv_weights) {
  FIND_ROW(ConvWeightsParams);
  global uchar* const packed = OPERAND(0);
  global const uchar* const weights = OPERAND(1);
  const ImageLayout layout = params->weights;

  uint channel_group = group;
  const Tap tap = TapOf(params->depth, TakeDigit(&channel_group, params->chunks), CHUNK);
  const int panel = TakeDigit(&channel_group, params->panels);
  for (int i = ITEM; i < kPanel * CHUNK; i += GROUP) {
    const PackedPlace place = PlaceInChunk(i);
    const int column = panel * kPanel + place.column;
    const int channel = tap.channel + place.channel;
    float value = 0;
    if (column < params->columns && channel < params->depth.channels) {
      value = ReadElement(weights +
                          ((long)channel_group * params->columns + column) * layout.image_stride +
                          channel * layout.channel_stride + tap.y * layout.row_stride +
                          tap.x * layout.column_stride);
    }
    WritePacked(value, packed, (long)group * (kPanel * CHUNK) + i);
  }
}
