// Turns a band's products into output tiles, with bias and activation.
//
// Operands: output, products, bias. Options: SRC; TILE; LANES; PACKED, if the lanes are contiguous
// and aligned in the output; WHOLE_ROWS, if each row of a 4x4 tile is.
#include "kernels/lib/winograd.h"

KERNEL(winograd_output) {
  FIND_ROW(WinogradParams);
  const TilePlace place = PlaceOfItem(params, group * GROUP + ITEM);
  const int count = params->channels - place.channel;
  if (!place.exists || count <= 0) return;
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
    if (place.y + y >= image.height) return;
    global uchar* const to = corner + y * image.row_stride;
    Lanes row[TILE];
    UNROLL for (int x = 0; x < TILE; ++x) {
      const Lanes sum = points[y * SPAN + x] + bias;
      row[x] = ACTIVATE(sum, finish);
    }
#if WHOLE_ROWS
    UNROLL for (int i = 0; i < LANES; ++i) {
      if (i >= count) continue;
      WriteFour(
          (float4)(LaneOf(row[0], i), LaneOf(row[1], i), LaneOf(row[2], i), LaneOf(row[3], i)),
          to + i * image.channel_stride);
    }
#else
    UNROLL for (int x = 0; x < TILE; ++x) {
      if (place.x + x >= image.width) continue;
      WriteLanes(row[x], to + x * image.column_stride, image.channel_stride, count, PACKED);
    }
#endif
  }
}
