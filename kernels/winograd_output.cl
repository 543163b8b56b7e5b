// Turns a band's products into output tiles.
//
// Operands: output, products, bias. Options: those of lib/winograd_tiles.h.
#include "kernels/lib/winograd_tiles.h"

KERNEL(winograd_output) {
  FIND_ROW(WinogradParams);
  const TileWork work = WorkOfItem(params, group * GROUP + ITEM);
  if (!work.exists || work.place.channel >= params->channels) return;
  global const Lanes* const from = (global const Lanes*)OPERAND(1) + work.index;
  Lanes points[SPAN * SPAN];
  UNROLL for (int point = 0; point < SPAN * SPAN; ++point) {
    points[point] = from[point * work.point_stride];
  }
  WriteTile(params, work.place, points, OPERAND(2), OPERAND(0), PROGRAM);
}
