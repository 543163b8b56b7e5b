// Puts an image at an offset, with a border around it. pad_rows.cl is faster where it applies.
//
// Operands: the output, the images and the border value. Options: those of lib/sample.h.
#include "kernels/lib/params.h"

typedef struct {
  ImageStore store;
  ImageLayout source;
  // Where the source's corner lies in the whole output.
  int left;
  int top;
  long border;
} PadParams;

#ifdef __OPENCL_VERSION__
#define IN_RANGE 1
#define ROUNDED 1
#include "kernels/lib/sample.h"

#define TURNS (TILE_HEIGHT / ROW_STEP)

KERNEL(pad) {
  FIND_ROW(PadParams);
  DECLARE_TILE(tile, &params->store);
  const Source source =
      SourceOf(OPERAND(1), tile.image, &params->source, params->border, CONSTANT(2));
  const int2 corner = tile.corner - (int2)(params->left, params->top);
  const int x = Fold(corner.x + min(COLUMN, tile.end.x - 1), source.layout.width, source.border);
  FOR_EACH_CHANNEL (tile, channel) {
    float4 pixels[TURNS];
    UNROLL for (int i = 0; i < TURNS; ++i) {
      const int row = min(FIRST_ROW + i * ROW_STEP, tile.end.y - 1);
      const int y = Fold(corner.y + row, source.layout.height, source.border);
      // Choosing an address needs no branch, so all of a work-item's loads are under way at once.
      const bool outside = (x | y) < 0;
      const long stride = outside ? SIZE_OF(SRC) : source.layout.channel_stride;
      global const uchar* const at =
          outside
              ? source.border_value
              : source.pixels + (y * source.layout.row_stride + x * source.layout.column_stride);
      pixels[i] = LoadLanes(SRC, at + channel * stride, stride, LANES);
    }
    UNROLL_UNLESS_INTERPRETED for (int i = 0; i < TURNS; ++i) {
      Put(&tile, FIRST_ROW + i * ROW_STEP, channel, pixels[i]);
    }
  }
  Flush(&tile);
}

#endif
