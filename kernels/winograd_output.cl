// Turns a band's products into output tiles, with bias and activation.
//
// Operands: output, products, bias. Options: SRC; TILE; LANES; PACKED, if the lanes are contiguous
// and aligned in the output.
#include "kernels/lib/winograd.h"

KERNEL(winograd_output) {
  FIND_ROW(WinogradParams);
  const TilePlace place = PlaceOfItem(params, group * GROUP + ITEM);
  const int count = params->channels - place.channel;
  if (count <= 0) return;
  const ImageLayout image = params->image;
  const ConvFinish finish = params->finish;
  global const Lanes* const from = (global const Lanes*)OPERAND(1) + place.index;
  global uchar* const corner =
      OPERAND(0) + place.image_offset + place.y * image.row_stride + place.x * image.column_stride;

  Lanes points[SPAN * SPAN];
  UNROLL for (int point = 0; point < SPAN * SPAN; ++point) {
    points[point] = from[point * place.point_stride];
  }
  Lanes bias = 0;
  if (finish.has_bias) {
    bias = ReadLanes(OPERAND(2) + (long)place.channel * ELEMENT, ELEMENT, count, false);
  }
  UNROLL for (int x = 0; x < SPAN; ++x) TransformOutput(points + x, SPAN);
  UNROLL for (int y = 0; y < TILE; ++y) {
    TransformOutput(points + y * SPAN, 1);
    UNROLL for (int x = 0; x < TILE; ++x) {
      if (!IsInside(place.y + y, place.x + x, image.height, image.width)) continue;
      const Lanes sum = points[y * SPAN + x] + bias;
      WriteLanes(ACTIVATE(sum, finish), corner + y * image.row_stride + x * image.column_stride,
                 image.channel_stride, count, PACKED);
    }
  }
}
