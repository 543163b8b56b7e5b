// Separable resampling from tables of taps: a whole resize where taps are few, one of two passes
// where they are many, and a crop that needs filling.
//
// Operands: the output, the images, the tables for columns and rows, and the fill.
// Options: those of lib/image.h; SRC; WEIGHTS; COLUMN_TAPS and ROW_TAPS, the most that an index
// has, or 0 for any number.
#include "kernels/lib/taps.h"

#define WEIGHTS_NONE 0  // One tap, taken as it is.
#define WEIGHTS_FLOAT 1
#define WEIGHTS_FIXED 2  // One of the two tables holds plain ones.

typedef struct {
  ImageStore store;
  ImageLayout source;
} ResizeParams;

#ifdef __OPENCL_VERSION__
#define IN_RANGE (WEIGHTS != WEIGHTS_FLOAT)
#include "kernels/lib/image.h"

#if WEIGHTS == WEIGHTS_FIXED
typedef int Weight;
typedef int4 Sum;
INLINE Sum Accumulate(Weight weight, Sum value, Sum sum) { return weight * value + sum; }
INLINE float4 Total(Sum sum) {
  const int4 level = clamp((sum + (1 << (kWeightBits - 1))) >> kWeightBits, (int4)0, (int4)255);
  return as_float4(level + as_int(ROUNDER)) - ROUNDER;
}
INLINE Sum LoadTap(global const uchar* at, long stride) {
  int values[4] = {0};
  UNROLL for (int i = 0; i < LANES; ++i) values[i] = at[i * stride];
  return vload4(0, values);
}
#else
typedef float Weight;
typedef float4 Sum;
INLINE Sum Accumulate(Weight weight, Sum value, Sum sum) {
  return WEIGHTS == WEIGHTS_NONE ? value : fma((Sum)weight, value, sum);
}
INLINE float4 Total(Sum sum) { return sum; }
INLINE Sum LoadTap(global const uchar* at, long stride) {
  return LoadLanes(SRC, at, stride, LANES);
}
#endif

// One output index's part of a table.
typedef struct {
  TapSpan span;
  global const Weight* weights;
  int outputs;
} Taps;

INLINE Taps TapsAt(global const uchar* table, int count, int index) {
  const int2 span = ((global const int2*)table)[index];
  const Taps taps = {
      {span.x, span.y}, (global const Weight*)table + WEIGHT_AT(count, index, 0), count};
  return taps;
}

// Taps go in fours with no branch between their loads. One past the end repeats the last, and its
// weight is 0. `most` is the most taps that an index has, or 0 for any number.
#define FOR_EACH_TAP(taps, most)                                                        \
  NO_UNROLL for (int four = 0; four < ((most) > 0 ? 1 : (taps)->span.count); four += 4) \
      UNROLL for (int i = 0, tap = four; i < ((most) > 0 ? (most) : 4); ++i, ++tap)

INLINE int Clamped(const Taps* taps, int tap) { return min(tap, taps->span.count - 1); }

INLINE Weight WeightOf(const Taps* taps, int most, int four, int tap) {
  return most == 1 ? 1 : taps->weights[(long)four * taps->outputs + (tap - four)];
}

INLINE Sum SumAcross(global const uchar* first, const ImageLayout* layout, const Taps* across) {
  Sum sum = 0;
  FOR_EACH_TAP (across, COLUMN_TAPS) {
    const Sum value =
        LoadTap(first + Clamped(across, tap) * layout->column_stride, layout->channel_stride);
    sum = Accumulate(WeightOf(across, COLUMN_TAPS, four, tap), value, sum);
  }
  return sum;
}

KERNEL(resize) {
  FIND_ROW(ResizeParams);
  DECLARE_TILE(tile, &params->store);
  const ImageLayout layout = LoadLayout(&params->source);
  const int width = params->store.window.width;
  const Taps across = TapsAt(CONSTANT(2), width, min(tile.in_window.x + COLUMN, width - 1));
  global const uchar* const column =
      OPERAND(1) + (tile.image * layout.image_stride + across.span.first * layout.column_stride);

  FOR_EACH_PIXEL (tile, row) {
    const Taps down = TapsAt(CONSTANT(3), params->store.window.height, tile.in_window.y + row);
    FOR_EACH_CHANNEL (tile, channel) {
      float4 pixel;
      if (across.span.count == 0 || down.span.count == 0) {
        pixel = LoadLanes(OWN, CONSTANT(4) + channel * SIZE_OF(OWN), SIZE_OF(OWN), LANES);
      } else {
        global const uchar* const first =
            column + (down.span.first * layout.row_stride + channel * layout.channel_stride);
        Sum sum = 0;
        FOR_EACH_TAP (&down, ROW_TAPS) {
          const Sum value =
              SumAcross(first + Clamped(&down, tap) * layout.row_stride, &layout, &across);
          sum = Accumulate(WeightOf(&down, ROW_TAPS, four, tap), value, sum);
        }
        pixel = Total(sum);
      }
      Put(&tile, row, channel, pixel);
    }
  }
  Flush(&tile);
}

#endif
