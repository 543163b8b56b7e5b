// A tile of kernels/hopper_conv.cl: kStripWidth by ROWS pixels of one panel. Images lie one above
// the other, with rows for their padding in between, so a tile may span several.
//
// Options: those of lib/hopper_layout.h and lib/wgmma.h.
#pragma once

#include "kernels/lib/hopper_layout.h"

enum { kStripWidth = 8, kHopperGroup = 128 };

// Of a tensor that spans under 2^31 elements.
typedef struct {
  // In elements.
  uint image_stride;
  uint row_stride;
  uint column_stride;
  uint channel_stride;
  int width;
  int height;
} NarrowLayout;

typedef struct {
  NarrowLayout input;
  NarrowLayout output;
  long input_group_stride;  // In bytes.
  long output_group_stride;
  long factors_at;
  // The digits of a tile's number, innermost first. The group comes last.
  Divisor panels;
  Divisor strips;
  Divisor bands;
  // From one image to the next.
  Divisor input_rows;
  Divisor output_rows;
  Divisor channels;  // Of one group.
  int images;
  int top;
  int left;
  int shortfall;  // The pixels that the last row of both images lacks.
  int blocks;
  int columns;
  int has_bias;
  uint least_shared_groups;  // Of a launch in which requests share their weights' fetches.
} HopperConvParams;

#ifdef __OPENCL_VERSION__
#define MMA 1
#include "kernels/lib/pixel_program.h"
#include "kernels/lib/wgmma.h"

// Kept in local memory. The little that is left of the first-level cache would not hold on to it.
typedef struct {
  HopperConvParams params;
  global uchar* output;
  global const uchar* input;
  global const uchar* weights;
  global const uchar* bias;
  global const uchar* program;
  global const uchar* tensor;
} Request;

typedef struct {
  int group;
  int panel;
  int x;
  int row;
} Tile;

INLINE Tile FindTile(local const HopperConvParams* params, uint index) {
  const int panel = TakeDigit(&index, params->panels);
  const int x = TakeDigit(&index, params->strips) * kStripWidth;
  const int row = TakeDigit(&index, params->bands) * ROWS;
  return (Tile){index, panel, x, row};
}

INLINE bool HasPixel(NarrowLayout layout, int shortfall, int y, int x) {
  const bool is_short = WINDOW == 1 && y == layout.height - 1;
  return IsInside(y, x, layout.height, is_short ? layout.width - shortfall : layout.width);
}

#define NARROW_LAYOUT(from)                                                              \
  {                                                                                      \
    (from).image_stride, (from).row_stride, (from).column_stride, (from).channel_stride, \
        (from).width, (from).height                                                      \
  }

#define AT_ELEMENT(base, offset) ((base) + (long)(int)(offset)*ELEMENT)

#endif
