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

// The pixels whose loads a work-item has under way at once.
#define AT_ONCE (STEPS || MANY_CHANNELS || INTERPOLATION == CUBIC ? 1 : 4)

// `at` is within FARTHEST.
INLINE Point PointOf(float2 at) {
  const int2 origin = convert_int2(at);
  return PointAt(origin, at - convert_float2(origin));
}

// The work-item's next AT_ONCE places, from row `top` on. Below the window they are NaN.
INLINE void LoadPlaces(global const uchar* column, const ImageLayout* map, int top, int rows,
                       float2* places) {
  column += top * map->row_stride;
  UNROLL for (int i = 0; i < AT_ONCE; ++i, column += ROW_STEP * map->row_stride) {
    places[i] = NAN;
    if (top + i * ROW_STEP < rows)
      places[i] = LoadLanes(FLOAT32, column, map->channel_stride, 2).lo;
  }
}

// Whether no place's taps come near an edge.
INLINE bool AllInside(const Source* source, const float2* places) {
  const int kExactFloats = 1 << 24;
  const float2 end =
      convert_float2(min((int2)(source->layout.width, source->layout.height), kExactFloats) - 2);
  bool inside = true;
  UNROLL for (int i = 0; i < AT_ONCE; ++i) {
    const float2 at = places[i];
    inside &= (at.x >= 1) & (at.y >= 1) & (at.x < end.x) & (at.y < end.y);
  }
  return inside;
}

KERNEL(remap) {
  FIND_ROW(RemapParams);
  DECLARE_TILE(tile, &params->store);
  const Source source =
      SourceOf(OPERAND(1), tile.image, &params->source, params->border, CONSTANT(3));
  const ImageLayout map = LoadLayout(&params->map);
  global const uchar* const column =
      OPERAND(2) + (tile.corner.y * map.row_stride + (tile.corner.x + COLUMN) * map.column_stride);
  const int rows = COLUMN < tile.end.x ? tile.end.y : 0;
  // The map is read a turn ahead, since each turn's other loads wait for it.
  float2 next[AT_ONCE];
  LoadPlaces(column, &map, FIRST_ROW, rows, next);
  NO_UNROLL for (int top = FIRST_ROW; top < rows; top += AT_ONCE * ROW_STEP) {
    float2 places[AT_ONCE];
    UNROLL for (int i = 0; i < AT_ONCE; ++i) places[i] = next[i];
    LoadPlaces(column, &map, top + AT_ONCE * ROW_STEP, rows, next);
    if (AT_ONCE > 1 && AllInside(&source, places)) {
      float4 pixels[AT_ONCE];
      UNROLL for (int i = 0; i < AT_ONCE; ++i) {
        pixels[i] = SampleInside(&source, PointOf(places[i]), 0);
      }
      UNROLL for (int i = 0; i < AT_ONCE; ++i) Put(&tile, top + i * ROW_STEP, 0, pixels[i]);
      continue;
    }
    NO_UNROLL for (int row = top; row < min(top + AT_ONCE * ROW_STEP, rows); row += ROW_STEP) {
      const float2 at = places[0];
      UNROLL for (int i = 1; i < AT_ONCE; ++i) places[i - 1] = places[i];
      const bool finite = isfinite(at.x) && isfinite(at.y);
      const Point point = PointOf(fmin(fmax(at, -FARTHEST), FARTHEST));
      FOR_EACH_CHANNEL (tile, channel) {
        Put(&tile, row, channel,
            finite ? Sample(&source, point, channel) : SampleBorder(&source, channel));
      }
    }
  }
  Flush(&tile);
}

#endif
