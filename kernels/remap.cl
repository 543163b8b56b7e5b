// Reads each output pixel at the source coordinates that a map gives.
//
// Operands: the output, the images, the map and the border value.
// Options: those of lib/sample.h.
#include "kernels/lib/params.h"

typedef struct {
  ImageStore store;
  ImageLayout source;
  ImageLayout map;
  long border;
} RemapParams;

#ifdef __OPENCL_VERSION__
#include "kernels/lib/sample.h"

KERNEL(remap) {
  FIND_ROW(RemapParams);
  DECLARE_TILE(tile, &params->store);
  const Source source =
      SourceOf(OPERAND(1), tile.image, &params->source, params->border, CONSTANT(3));
  global const uchar* const map = OPERAND(2) + (tile.corner.x + COLUMN) * params->map.column_stride;
  FOR_EACH_PIXEL (tile, row) {
    const float2 at = LoadLanes(FLOAT32, map + (tile.corner.y + row) * params->map.row_stride,
                                params->map.channel_stride, 2)
                          .lo;
    const bool finite = isfinite(at.x) && isfinite(at.y);
    const float2 near = fmin(fmax(at, -FARTHEST), FARTHEST);
    const int2 origin = convert_int2(near);
    const Point point = PointAt(origin, near - convert_float2(origin));
    FOR_EACH_CHANNEL (tile, channel) {
      Put(&tile, row, channel,
          finite ? Sample(&source, point, channel) : BorderValue(&source, channel));
    }
  }
  Flush(&tile);
}

#endif
