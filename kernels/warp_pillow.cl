// Warps with the smooth filters of Pillow's transform. An image's edge is hard, the cubic has
// a = -1, and integers are rounded down.
//
// Operands: as in warp.cl. Options: those of lib/image.h; SRC; SIDE, 2 or 4 taps; PERSPECTIVE.
#include "kernels/lib/params.h"

typedef struct {
  ImageStore store;
  ImageLayout source;
  int border;
  int matrix_stride;  // As in warp.cl.
} WarpPillowParams;

#ifdef __OPENCL_VERSION__
#include "kernels/lib/float_pair.h"
#include "kernels/lib/sample.h"

INLINE Pair MapRow(global const Pair* row, Pair x, Pair y) {
  return PairFma(row[0], x, PairFma(row[1], y, row[2]));
}

// Differences keep a flat region exactly flat, which rounding down needs.
INLINE float4 Between(const float4* taps, float fraction) {
  const float4 t = fraction;
#if SIDE == 2
  return fma(t, taps[1] - taps[0], taps[0]);
#else
  const float4 rise = taps[1] - taps[0];
  const float4 cube = rise + (taps[3] - taps[2]);
  return fma(t, fma(t, fma(t, cube, -rise - cube), taps[2] - taps[0]), taps[1]);
#endif
}

KERNEL(warp_pillow) {
  FIND_ROW(WarpPillowParams);
  DECLARE_TILE(tile, &params->store);
  const Source source =
      SourceOf(OPERAND(1), tile.image, &params->source, params->border, CONSTANT(3));
  global const Pair* const matrix =
      (global const Pair*)OPERAND(2) + 9 * (long)tile.image * params->matrix_stride;
  const bool hard_edge = source.border == kBorderConstant;
  const int border = hard_edge ? kBorderReplicate : source.border;
  const int width = source.layout.width;
  const int height = source.layout.height;
  FOR_EACH_PIXEL (tile, row) {
    const Pair x = PairOfInt(tile.corner.x + COLUMN);
    const Pair y = PairOfInt(tile.corner.y + row);
    Pair u = MapRow(matrix, x, y);
    Pair v = MapRow(matrix + 3, x, y);
    if (PERSPECTIVE) {
      const Pair w = MapRow(matrix + 6, x, y);
      u = PairDivide(u, w);
      v = PairDivide(v, w);
    }
    const float2 rough = (float2)(u.x, v.x);
    const float2 origin = floor(fmin(fmax(rough, -FARTHEST), FARTHEST));
    const float2 offset = fmin(fmax((rough - origin) + (float2)(u.y, v.y), -64.0f), 64.0f);
    const float2 fraction = offset - floor(offset);
    const int2 below = convert_int2(origin) + convert_int2(floor(offset));
    const uint nearest_x = below.x + (fraction.x >= 0.5f ? 1 : 0);
    const uint nearest_y = below.y + (fraction.y >= 0.5f ? 1 : 0);
    const bool shown = isfinite(rough.x) && isfinite(rough.y) &&
                       (!hard_edge || (nearest_x < (uint)width && nearest_y < (uint)height));
    int columns[SIDE];
    UNROLL for (int i = 0; i < SIDE; ++i) columns[i] =
        Fold(below.x + 1 - SIDE / 2 + i, width, border);
    FOR_EACH_CHANNEL (tile, channel) {
      float4 pixel = BorderValue(&source, channel);
      if (shown) {
        float4 rows[SIDE];
        UNROLL for (int j = 0; j < SIDE; ++j) {
          const int at = Fold(below.y + 1 - SIDE / 2 + j, height, border);
          float4 taps[SIDE];
          UNROLL for (int i = 0; i < SIDE; ++i) taps[i] = PixelAt(&source, columns[i], at, channel);
          rows[j] = Between(taps, fraction.x);
        }
        pixel = Between(rows, fraction.y);
        if (SRC != FLOAT32 && SRC != FLOAT16 && SRC != BFLOAT16) pixel = floor(pixel);
      }
      Put(&tile, row, channel, pixel);
    }
  }
  Flush(&tile);
}

#endif
