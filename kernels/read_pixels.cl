// Reads whole pixels, for a pixel program that mixes their channels. Unlike map_pixels.cl, it
// stores them with any strides.
//
// Operands: the output, the images, and the two of lib/adjust.h.
// Options: those of lib/image.h and lib/adjust.h.
#include "kernels/lib/adjust.h"
#include "kernels/lib/params.h"

typedef struct {
  ImageStore store;
  ImageLayout source;
} ReadPixelsParams;

#ifdef __OPENCL_VERSION__
#define IN_RANGE 1
#define ROUNDED 1
#include "kernels/lib/image.h"

KERNEL(read_pixels) {
  FIND_ROW(ReadPixelsParams);
  DECLARE_TILE(tile, &params->store);
  const ImageLayout layout = LoadLayout(&params->source);
  global const uchar* const column =
      OPERAND(1) + (tile.image * layout.image_stride +
                    (tile.corner.x + min(COLUMN, tile.end.x - 1)) * layout.column_stride);
  // Staying inside the window needs no branch, so all of a work-item's loads are under way at once.
  float4 pixels[TILE_HEIGHT / ROW_STEP];
  UNROLL for (int i = 0; i < TILE_HEIGHT / ROW_STEP; ++i) {
    const int y = tile.corner.y + min(FIRST_ROW + i * ROW_STEP, tile.end.y - 1);
    pixels[i] = LoadLanes(OWN, column + y * layout.row_stride, layout.channel_stride, LANES);
  }
  UNROLL_UNLESS_INTERPRETED for (int i = 0; i < TILE_HEIGHT / ROW_STEP; ++i) {
    float pixel[4];
    vstore4(pixels[i], 0, pixel);
    AdjustPixel(ADJUST, OWN, OPERAND(2), OPERAND(3), tile.image, pixel);
    Put(&tile, FIRST_ROW + i * ROW_STEP, 0, ADJUST ? vload4(0, pixel) : pixels[i]);
  }
  Flush(&tile);
}

#endif
