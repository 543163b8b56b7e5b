// Transforms 3x3 weights, and packs them as one group for each point of a tile.
//
// Options: those of lib/conv_weights.h; TILE.
#define LANES 1
#include "kernels/lib/conv_weights.h"
#include "kernels/lib/winograd.h"

KERNEL(winograd_filter) {
  FIND_ROW(ConvWeightsParams);
  global uchar* const packed = OPERAND(0);
  global const uchar* const weights = OPERAND(1);
  const ImageLayout layout = params->weights;
  const long point_stride = params->panels.size * params->chunks.size * (kPanel * CHUNK);

  uint panel = group;
  const int chunk = TakeDigit(&panel, params->chunks);
  for (int i = ITEM; i < kPanel * CHUNK; i += GROUP) {
    const PackedPlace place = PlaceInChunk(i);
    const int column = panel * kPanel + place.column;
    const int channel = chunk * CHUNK + place.channel;
    const bool exists = column < params->columns && channel < params->depth.channels;
    global const uchar* from =
        weights + column * layout.image_stride + channel * layout.channel_stride;
    float points[SPAN * SPAN];
    ReadFilter(from, layout, exists, points);
    UNROLL for (int point = 0; point < SPAN * SPAN; ++point) {
      WritePacked(points[point], packed, point * point_stride + (long)group * (kPanel * CHUNK) + i);
    }
  }
}
