// What the kernels that swap two long axes share. A source row's pixels are contiguous, and so are
// the pixels that one source column becomes.
//
// Options: SRC; PIXEL elements per pixel; a work-group's ROWS and COLUMNS; ROWS_FIRST.
#pragma once

#include "kernels/lib/params.h"

typedef struct {
  Axes planes;  // The other axes; source and output strides in bytes.
  long rows;
  long columns;
  // In bytes.
  long row_stride;
  long output_start;
  long output_column_stride;
  Divisor row_tiles;
  Divisor column_tiles;
  ChannelIndex channels;
} TransposeParams;

#ifdef __OPENCL_VERSION__
#include "kernels/lib/types.h"

#define PIXEL_BYTES (PIXEL * SIZE_OF(SRC))

typedef struct {
  int rows;
  int columns;
  // Of its first pixel, in bytes.
  long source_offset;
  long output_offset;
} SwapTile;

INLINE SwapTile FindSwapTile(global const TransposeParams* params, uint group,
                             int output_pixel_bytes) {
  long row = 0;
  if (ROWS_FIRST) row = (long)TakeDigit(&group, params->row_tiles) * ROWS;
  const long column = (long)TakeDigit(&group, params->column_tiles) * COLUMNS;
  if (!ROWS_FIRST) row = (long)TakeDigit(&group, params->row_tiles) * ROWS;
  const long2 plane = Locate(&params->planes, group);
  const SwapTile tile = {(int)min(params->rows - row, (long)ROWS),
                         (int)min(params->columns - column, (long)COLUMNS),
                         plane.x + row * params->row_stride + column * PIXEL_BYTES,
                         params->output_start + plane.y + column * params->output_column_stride +
                             row * output_pixel_bytes};
  return tile;
}

#endif
