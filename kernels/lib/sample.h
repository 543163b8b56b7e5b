// Reads an image between and beyond its pixels.
//
// Options: SRC. For Sample(): INTERPOLATION; PACKED_SOURCE, if the source's pixels are contiguous,
// with one to four 8-bit channels; PTX.
#pragma once

// Numbered as in the contract.
#define NEAREST 1
#define LINEAR 2
#define CUBIC 3

#ifdef INTERPOLATION
#define IN_RANGE (INTERPOLATION != CUBIC && SRC != INT32)
// LINEAR on 8-bit values weighs columns in 4096ths, so that a row's blend is a whole number, which
// some GPUs can make straight from packed bytes.
#define FIXED_COLUMNS (INTERPOLATION == LINEAR && SIZE_OF(SRC) == 1)
#define PLUS_ROUNDER (FIXED_COLUMNS && !STEPS && OWN == DST)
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
  uint columns;     // That x as an integer.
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

// A pixel in a word has INT8 as UINT8, 128 higher.
#define SIGN_FLIP (SRC == INT8 ? 0x80808080 : 0)

INLINE float4 PixelOfWord(uint word) {
  float values[4];
  UNROLL for (int i = 0; i < 4; ++i) values[i] = FloatOfByte(word, i, -LowestOf(SRC));
  return vload4(0, values);
}

#ifdef INTERPOLATION

// What Put() expects to have been added to a sample.
#define RESULT_BIAS (PLUS_ROUNDER ? ROUNDER : 0.0f)
#define COLUMN_BITS 12
#define COLUMN_STEPS 4096.0f

// `x`, under 1024, in 4096ths, plus a constant whole number.
INLINE uint FixedColumn(float x) { return as_uint(x + ROUNDER / COLUMN_STEPS); }

// What BiasedPoint() leaves in `whole`.
#define WHOLE_BIAS \
  (FIXED_COLUMNS ? (int2)(as_int(ROUNDER / COLUMN_STEPS) >> COLUMN_BITS, as_int(ROUNDER)) : (int2)0)

// `offset` is under 1024.
INLINE Point BiasedPoint(float2 offset) {
  Point point;
  if (FIXED_COLUMNS) {
    const uint column = FixedColumn(offset.x);
    // Both are faster than floor(). By the second, a whole number may come out as the one below
    // with a fraction of 1, which between 8-bit values gives the very same result.
    float row;
#if PTX
    asm("add.rm.f32 %0, %1, %2;" : "=f"(row) : "f"(offset.y), "f"(ROUNDER));
#else
    row = (offset.y - 0.5f) + ROUNDER;
#endif
    point.whole = (int2)(column >> COLUMN_BITS, as_int(row));
    point.columns = column % (1 << COLUMN_BITS);
    point.fraction = (float2)(FloatOfBits(UINT16, point.columns), offset.y - (row - ROUNDER));
  } else {
    const float2 below = floor(offset);
    point.whole = convert_int2(below);
    point.fraction = offset - below;
  }
  return point;
}

INLINE Point PointAt(int2 origin, float2 offset) {
  Point point = BiasedPoint(offset);
  point.whole = origin + (point.whole - WHOLE_BIAS);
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

// BlendAcross() for FIXED_COLUMNS, of two pixels in two words. They start a constant `apart` bytes
// from each other.
INLINE float4 BlendPair(uint first, uint second, int apart, Point point) {
#if PTX
  // By dot products of 16-bit weights and bytes.
  const uint weights = point.columns * 0xffff + (1 << COLUMN_BITS);
  const uint bias = as_uint(ROW_BIAS + LowestOf(SRC) * COLUMN_STEPS);
  const uint order = 0x1100 + 0x1010 * apart;
  uint low, high;
  uint4 sums;
  asm("prmt.b32 %0, %1, %2, %3;" : "=r"(low) : "r"(first), "r"(second), "r"(order));
  asm("prmt.b32 %0, %1, %2, %3;" : "=r"(high) : "r"(first), "r"(second), "r"(order + 0x2222));
  asm("dp2a.lo.u32.u32 %0, %1, %2, %3;" : "=r"(sums.x) : "r"(weights), "r"(low), "r"(bias));
  asm("dp2a.hi.u32.u32 %0, %1, %2, %3;" : "=r"(sums.y) : "r"(weights), "r"(low), "r"(bias));
  asm("dp2a.lo.u32.u32 %0, %1, %2, %3;" : "=r"(sums.z) : "r"(weights), "r"(high), "r"(bias));
  asm("dp2a.hi.u32.u32 %0, %1, %2, %3;" : "=r"(sums.w) : "r"(weights), "r"(high), "r"(bias));
  return as_float4(sums);
#else
  const float4 pixels[4] = {PixelOfWord(first),
                            PixelOfWord(apart == 4 ? second : Funnel(first, second, 8 * apart))};
  return BlendAcross(pixels, point.fraction.x);
#endif
}

INLINE float4 BlendDown(const float4* rows, float fraction) {
  const float4 blend = Blend(rows, fraction);
  if (!FIXED_COLUMNS) return blend;
  return fma(blend, (float4)(1 / COLUMN_STEPS), (float4)(RESULT_BIAS - ROW_BIAS / COLUMN_STEPS));
}

INLINE int2 FirstTap(Point point) {
  // True is -1. Oclgrind gets the same with >= wrong.
  if (INTERPOLATION == NEAREST) return point.whole - isgreaterequal(point.fraction, (float2)0.5f);
  return point.whole - (INTERPOLATION == CUBIC ? 1 : 0);
}

// For a point whose taps are all in the image.
INLINE float4 SampleInside(const Source* source, Point point, long channel) {
  const int2 first = FirstTap(point);
  float4 rows[4];
  UNROLL for (int j = 0; j < TAPS; ++j) {
    if (PACKED_SOURCE && FIXED_COLUMNS) {
      global const uchar* const at =
          source->pixels + (first.y * source->layout.row_stride + (long)first.x * LANES);
      const uint4 words =
          LoadUnaligned(at + j * source->layout.row_stride, (LANES + 1) / 2) ^ SIGN_FLIP;
      rows[j] = BlendPair(words.x, words.y, LANES, point);
    } else {
      float4 taps[4];
      UNROLL for (int i = 0; i < TAPS; ++i) {
        taps[i] = PixelAt(source, first.x + i, first.y + j, channel);
      }
      rows[j] = BlendAcross(taps, point.fraction.x);
    }
  }
  return BlendDown(rows, point.fraction.y);
}

INLINE float4 SampleBorder(const Source* source, long channel) {
  const float4 value = BorderValue(source, channel);
  return PLUS_ROUNDER ? value + ROUNDER : value;
}

// Whether all pixels from `first` to `last` have the border value.
INLINE bool IsOnlyBorder(const Source* source, int2 first, int2 last) {
  return source->border == kBorderConstant &&
         ((last.x | last.y) < 0 || first.x >= source->layout.width ||
          first.y >= source->layout.height);
}

INLINE float4 Sample(const Source* source, Point point, long channel) {
  const int2 first = FirstTap(point);
  const int width = source->layout.width;
  const int height = source->layout.height;
  if (first.x >= 0 && first.y >= 0 && first.x <= width - TAPS && first.y <= height - TAPS) {
    return SampleInside(source, point, channel);
  }
  if (IsOnlyBorder(source, first, first + (TAPS - 1))) return SampleBorder(source, channel);
  float4 rows[4];
  float4 taps[4];
  int columns[TAPS];
  UNROLL for (int i = 0; i < TAPS; ++i) columns[i] = Fold(first.x + i, width, source->border);
  UNROLL for (int j = 0; j < TAPS; ++j) {
    const int y = Fold(first.y + j, height, source->border);
    UNROLL for (int i = 0; i < TAPS; ++i) taps[i] = Tap(source, columns[i], y, channel);
    rows[j] = BlendAcross(taps, point.fraction.x);
  }
  return BlendDown(rows, point.fraction.y);
}

#endif
