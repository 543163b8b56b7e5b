// Transforms a band of the input's tiles.
//
// Operands: transformed tiles, input. Options: SRC; TILE; LANES; PACKED, if the lanes are
// contiguous and aligned in the input; ROUND, to 10-bit mantissas.
#include "kernels/lib/winograd.h"

KERNEL(winograd_input) {
  FIND_ROW(WinogradParams);
  const TilePlace place = PlaceOfItem(params, group * GROUP + ITEM);
  if (!place.exists) return;
  const ImageLayout image = params->image;
  const int count = params->channels - place.channel;
  const int top = place.y - params->top;
  const int left = place.x - params->left;
  global const uchar* const corner =
      OPERAND(1) + place.image_offset + top * image.row_stride + left * image.column_stride;
  global Lanes* const to = (global Lanes*)OPERAND(0) + place.index;

  Lanes points[SPAN * SPAN];
  UNROLL for (int y = 0; y < SPAN; ++y) {
    UNROLL for (int x = 0; x < SPAN; ++x) {
      points[y * SPAN + x] = 0;
      if (IsInside(top + y, left + x, image.height, image.width) & (count > 0)) {
        points[y * SPAN + x] = ReadLanes(corner + y * image.row_stride + x * image.column_stride,
                                         image.channel_stride, count, PACKED);
      }
    }
  }
  UNROLL for (int y = 0; y < SPAN; ++y) TransformInput(points + y * SPAN, 1);
  UNROLL for (int x = 0; x < SPAN; ++x) TransformInput(points + x, SPAN);
  UNROLL for (int point = 0; point < SPAN * SPAN; ++point) {
    const Lanes value = points[point];
    to[point * place.point_stride] =
        ROUND ? ROUND_TO_TF32(value, WITH_LANES(as_uint), WITH_LANES(as_float)) : value;
  }
}
