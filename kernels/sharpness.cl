// Moves each pixel away from its smoothed self, as Pillow does. A work-item takes a run of rows, so
// that each row it loads serves three.
//
// Operands: the output, the images. Options: those of lib/image.h.
#include "kernels/lib/params.h"

typedef struct {
  ImageStore store;
  ImageLayout source;
  float factor;
  int unused;
} SharpnessParams;

#ifdef __OPENCL_VERSION__
#include "kernels/lib/adjust.h"
#include "kernels/lib/image.h"

#define RUN (TILE_HEIGHT / ROW_STEP)

KERNEL(sharpness) {
  FIND_ROW(SharpnessParams);
  DECLARE_TILE(tile, &params->store);
  const ImageLayout layout = LoadLayout(&params->source);
  const int x = tile.corner.x + min(COLUMN, tile.end.x - 1);
  const int top = tile.corner.y + FIRST_ROW * RUN;
  const bool inner_column = x > 0 && x < layout.width - 1;
  const long side = inner_column ? layout.column_stride : 0;
  global const uchar* const column =
      OPERAND(1) + (tile.image * layout.image_stride + x * layout.column_stride);
  // Of the last three rows, the sums of three pixels; of the last two, the middle pixel.
  float4 above = 0;
  float4 beside = 0;
  float4 middle = 0;
  UNROLL_UNLESS_INTERPRETED for (int i = -2; i < RUN; ++i) {
    const int y = top + i;
    global const uchar* const at = column + clamp(y + 1, 0, layout.height - 1) * layout.row_stride;
    const float4 next = LoadLanes(OWN, at, layout.channel_stride, LANES);
    const float4 below = LoadLanes(OWN, at - side, layout.channel_stride, COLORS) + next +
                         LoadLanes(OWN, at + side, layout.channel_stride, COLORS);
    if (i >= 0) {
      float pixel[4];
      float smooth[4];
      vstore4(middle, 0, pixel);
      vstore4(fma((float4)4, middle, above + beside + below) * (1.0f / 13), 0, smooth);
      const bool inner = inner_column && y > 0 && y < layout.height - 1;
      UNROLL for (int c = 0; c < COLORS; ++c) {
        const float base = OWN == UINT8 ? smooth[c] + ROUNDER - ROUNDER : smooth[c];
        if (inner) pixel[c] = Enhance(base, pixel[c], params->factor, OWN == UINT8 ? 255 : 1);
      }
      Put(&tile, FIRST_ROW * RUN + i, 0, vload4(0, pixel));
    }
    above = beside;
    beside = below;
    middle = next;
  }
  Flush(&tile);
}

#endif
