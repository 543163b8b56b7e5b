// Reads an image between and beyond its pixels. Options: SRC, and INTERPOLATION for Sample().
#pragma once

// Numbered as in the contract.
#define NEAREST 1
#define LINEAR 2
#define CUBIC 3

#ifdef INTERPOLATION
#define IN_RANGE (INTERPOLATION != CUBIC && SRC != INT32)
#endif
#include "kernels/lib/border.h"
#include "kernels/lib/image.h"

// Coordinates are held within this, past the edge of the largest image.
#define FARTHEST 0x1p30f

typedef struct {
  global const uchar* pixels;
  ImageLayout layout;
  int border;
  // One SRC per channel.
  global const uchar* border_value;
} Source;

typedef struct {
  int2 whole;
  float2 fraction;  // With FIXED_COLUMNS, x is in 4096ths.
} Point;

INLINE Source SourceOf(global const uchar* images, uint image, global const ImageLayout* layout,
                       int border, global const uchar* border_value) {
  const Source source = {images + image * layout->image_stride, LoadLayout(layout), border,
                         border_value};
  return source;
}

INLINE float4 BorderValue(const Source* source, long channel) {
  return LoadLanes(SRC, source->border_value + channel * SIZE_OF(SRC), SIZE_OF(SRC), LANES);
}

INLINE float4 PixelAt(const Source* source, int x, int y, long channel) {
  return LoadLanes(
      SRC,
      source->pixels + (y * source->layout.row_stride + x * source->layout.column_stride +
                        channel * source->layout.channel_stride),
      source->layout.channel_stride, LANES);
}

// `x` and `y` have been folded.
INLINE float4 Tap(const Source* source, int x, int y, long channel) {
  return (x | y) < 0 ? BorderValue(source, channel) : PixelAt(source, x, y, channel);
}

#ifdef INTERPOLATION

// LINEAR on 8-bit values weighs columns in 4096ths, so that a row's blend is a whole number, which
// some GPUs can make straight from packed bytes.
#define FIXED_COLUMNS (INTERPOLATION == LINEAR && SIZE_OF(SRC) == 1)
#define COLUMN_BITS 12
#define COLUMN_STEPS 4096.0f

// `x`, under 1024, in 4096ths, plus a constant whole number.
INLINE uint FixedColumn(float x) { return as_uint(x + ROUNDER / COLUMN_STEPS); }

// The point `offset`, under 1024, from `origin`.
INLINE Point PointAt(int2 origin, float2 offset) {
  Point point;
  if (FIXED_COLUMNS) {
    const uint column = FixedColumn(offset.x);
    // Faster than floor(). A whole number may come out as the one below with a fraction of 1, which
    // between 8-bit values gives the very same result.
    const float row = (offset.y - 0.5f) + ROUNDER;
    point.whole = origin + (int2)((int)(column >> COLUMN_BITS) -
                                      (as_int(ROUNDER / COLUMN_STEPS) >> COLUMN_BITS),
                                  as_int(row) - as_int(ROUNDER));
    point.fraction =
        (float2)(FloatOfBits(UINT16, column % (1 << COLUMN_BITS)), offset.y - (row - ROUNDER));
  } else {
    const float2 below = floor(offset);
    point.whole = origin + convert_int2(below);
    point.fraction = offset - below;
  }
  return point;
}

INLINE float4 Lerp(float4 a, float4 b, float fraction) { return fma((float4)fraction, b - a, a); }

INLINE float4 CubicWeights(float fraction) {
  const float2 near = (float2)(fraction, 1 - fraction);
  const float2 inner = fma(fma((float2)1.25f, near, (float2)-2.25f) * near, near, (float2)1);
  const float2 outer = -0.75f * near * near.yx * near.yx;
  return (float4)(outer.x, inner, outer.y);
}

// Summing differences from one tap keeps a flat region exactly flat.
INLINE float4 Cubic(const float4* taps, float4 weights) {
  return fma((float4)weights.x, taps[0] - taps[1],
             fma((float4)weights.w, taps[3] - taps[1], Lerp(taps[1], taps[2], weights.z)));
}

#define TAPS (INTERPOLATION == NEAREST ? 1 : INTERPOLATION == LINEAR ? 2 : 4)

INLINE float4 Blend(const float4* taps, float fraction) {
  if (INTERPOLATION == NEAREST) return taps[0];
  if (INTERPOLATION == LINEAR) return Lerp(taps[0], taps[1], fraction);
  return Cubic(taps, CubicWeights(fraction));
}

// With FIXED_COLUMNS, a row's blend is this plus its value in 4096ths.
#define ROW_BIAS ROUNDER

INLINE float4 BlendAcross(const float4* taps, float fraction) {
  if (!FIXED_COLUMNS) return Blend(taps, fraction);
  return fma((float4)fraction, taps[1] - taps[0],
             fma(taps[0], (float4)COLUMN_STEPS, (float4)ROW_BIAS));
}

INLINE float4 BlendDown(const float4* rows, float fraction) {
  const float4 blend = Blend(rows, fraction);
  return FIXED_COLUMNS ? fma(blend, (float4)(1 / COLUMN_STEPS), (float4)(-ROW_BIAS / COLUMN_STEPS))
                       : blend;
}

INLINE int2 FirstTap(Point point) {
  // True is -1. Oclgrind gets the same with >= wrong.
  if (INTERPOLATION == NEAREST) return point.whole - isgreaterequal(point.fraction, (float2)0.5f);
  return point.whole - (INTERPOLATION == CUBIC ? 1 : 0);
}

INLINE float4 Sample(const Source* source, Point point, long channel) {
  const int2 first = FirstTap(point);
  const int width = source->layout.width;
  const int height = source->layout.height;
  float4 rows[4];
  float4 taps[4];
  if (first.x >= 0 && first.y >= 0 && first.x <= width - TAPS && first.y <= height - TAPS) {
    UNROLL for (int j = 0; j < TAPS; ++j) {
      UNROLL for (int i = 0; i < TAPS; ++i) taps[i] =
          PixelAt(source, first.x + i, first.y + j, channel);
      rows[j] = BlendAcross(taps, point.fraction.x);
    }
  } else {
    int columns[TAPS];
    UNROLL for (int i = 0; i < TAPS; ++i) columns[i] = Fold(first.x + i, width, source->border);
    UNROLL for (int j = 0; j < TAPS; ++j) {
      const int y = Fold(first.y + j, height, source->border);
      UNROLL for (int i = 0; i < TAPS; ++i) taps[i] = Tap(source, columns[i], y, channel);
      rows[j] = BlendAcross(taps, point.fraction.x);
    }
  }
  return BlendDown(rows, point.fraction.y);
}

#endif
