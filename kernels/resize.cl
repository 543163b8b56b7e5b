// Separable resampling from tables of taps: a whole resize where taps are few, one of two passes
// where they are many, and a crop that needs filling.
//
// Operands: the output, the images, the tables for columns and rows, and the fill.
// Options: those of lib/image.h; SRC; WEIGHTS; COLUMN_TAPS and ROW_TAPS, the most that an index
// has, or 0 for any number; PACKED_SOURCE, if the source's pixels are contiguous, with one to four
// 8-bit channels; PTX.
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
INLINE Weight ElementOf(uint bits) { return bits; }
INLINE Weight ElementIn(uint word, int byte) { return ByteOf(word, byte); }
#else
typedef float Weight;
typedef float4 Sum;
INLINE Sum Accumulate(Weight weight, Sum value, Sum sum) {
  return WEIGHTS == WEIGHTS_NONE ? value : fma((Sum)weight, value, sum);
}
INLINE float4 Total(Sum sum) { return sum; }
INLINE Weight ElementOf(uint bits) { return FloatOfBits(SRC, bits); }
INLINE Weight ElementIn(uint word, int byte) {
  return SRC == INT8 ? FloatOfByte(word ^ 0x80808080, byte, 128) : FloatOfByte(word, byte, 0);
}
#endif

// One output index's part of a table.
typedef struct {
  TapSpan span;
  global const Weight* weights;
  int outputs;
  // Then the span is of a pixel that can be read, so that loads need no branch.
  bool filled;
} Taps;

INLINE Taps TapsAt(global const uchar* table, int count, int index) {
  const int2 span = ((global const int2*)table)[index];
  const Taps taps = {{span.y > 0 ? span.x : 0, max(span.y, 1)},
                     (global const Weight*)table + WEIGHT_AT(count, index, 0),
                     count,
                     span.y == 0};
  return taps;
}

// Taps go in fours with no branch between their loads. One past the end has a weight of 0, and a
// value that is finite if the last one's is. `most` is the most taps that an index has, or 0 for
// any number.
#define FOR_EACH_TAP(taps, most)                                                        \
  NO_UNROLL for (int four = 0; four < ((most) > 0 ? 1 : (taps)->span.count); four += 4) \
      UNROLL for (int i = 0, tap = four; i < ((most) > 0 ? (most) : 4); ++i, ++tap)

INLINE int Clamped(const Taps* taps, int tap) { return min(tap, taps->span.count - 1); }

INLINE Weight WeightOf(const Taps* taps, int most, int four, int tap) {
  return most == 1 ? 1 : taps->weights[(long)four * taps->outputs + (tap - four)];
}

INLINE Sum SumAcross(global const uchar* first, const ImageLayout* layout, const Taps* across) {
  enum { kInWords = PACKED_SOURCE && COLUMN_TAPS != 1 };
  enum { kWords = ((COLUMN_TAPS > 0 ? COLUMN_TAPS : 4) * LANES + 3) / 4 };
  Sum sum = 0;
  uint words[4];
  FOR_EACH_TAP (across, COLUMN_TAPS) {
    if (kInWords && i == 0) vstore4(LoadUnaligned(first + (long)four * LANES, kWords), 0, words);
    global const uchar* const at = first + Clamped(across, tap) * layout->column_stride;
    Weight values[4] = {0};
    UNROLL for (int c = 0; c < LANES; ++c) {
      const int byte = i * LANES + c;
      values[c] = kInWords
                      ? ElementIn(words[byte / 4], byte % 4)
                      : ElementOf(LOAD_BITS(global, SIZE_OF(SRC), at + c * layout->channel_stride));
    }
    sum = Accumulate(WeightOf(across, COLUMN_TAPS, four, tap), vload4(0, values), sum);
  }
  return sum;
}

// A row of the tile. Working it out once spares each of its pixels more than their sums take.
typedef struct {
  long offsets[ROW_TAPS > 0 ? ROW_TAPS : 1];
  Weight weights[ROW_TAPS > 0 ? ROW_TAPS : 1];
  int filled;
} __attribute__((aligned(16))) RowPlan;

INLINE void PlanRow(Taps down, long row_stride, local RowPlan* plan) {
  UNROLL for (int tap = 0; tap < ROW_TAPS; ++tap) {
    plan->offsets[tap] = (down.span.first + Clamped(&down, tap)) * row_stride;
    plan->weights[tap] = WeightOf(&down, ROW_TAPS, 0, tap);
  }
  plan->filled = down.filled;
}

INLINE Sum SumPlanned(global const uchar* column, const ImageLayout* layout, const Taps* across,
                      local const RowPlan* plan) {
  Sum sum = 0;
  UNROLL for (int tap = 0; tap < ROW_TAPS; ++tap) {
    sum =
        Accumulate(plan->weights[tap], SumAcross(column + plan->offsets[tap], layout, across), sum);
  }
  return sum;
}

INLINE Sum SumAnyRows(global const uchar* column, const ImageLayout* layout, const Taps* across,
                      Taps down) {
  global const uchar* const first = column + down.span.first * layout->row_stride;
  Sum sum = 0;
  FOR_EACH_TAP (&down, 0) {
    const Sum value = SumAcross(first + Clamped(&down, tap) * layout->row_stride, layout, across);
    sum = Accumulate(WeightOf(&down, 0, four, tap), value, sum);
  }
  return sum;
}

// Neighbouring columns share lines, so they take turns at asking for the tile's rows.
INLINE void PrefetchRows(global const uchar* column, local const RowPlan* plans) {
  enum { kSharing = 8 };
  UNROLL for (int row = 0; row < TILE_HEIGHT; row += kSharing * ROW_STEP) {
    local const RowPlan* const plan =
        plans + (row + FIRST_ROW * kSharing + COLUMN % kSharing) % TILE_HEIGHT;
    UNROLL for (int tap = 0; tap < ROW_TAPS; ++tap) Prefetch(column + plan->offsets[tap]);
  }
}

// The pixels whose loads a work-item has under way at once.
#define FEW_TAPS (COLUMN_TAPS * ROW_TAPS == 1 || COLUMN_TAPS * ROW_TAPS == 4)
#define AT_ONCE (FEW_TAPS && !MANY_CHANNELS && (CHAIN || !STEPS) ? 4 : 1)

KERNEL(resize) {
  local RowPlan plans[TILE_HEIGHT];
  FIND_ROW(ResizeParams);
  DECLARE_TILE(tile, &params->store);
  const ImageLayout layout = LoadLayout(&params->source);
  const int width = params->store.window.width;
  const int height = params->store.window.height;
#define TAPS_DOWN(row) TapsAt(CONSTANT(3), height, min(tile.in_window.y + (row), height - 1))
  const Taps across = TapsAt(CONSTANT(2), width, min(tile.in_window.x + COLUMN, width - 1));
  if (ITEM < TILE_HEIGHT) PlanRow(TAPS_DOWN(ITEM), layout.row_stride, plans + ITEM);
  global const uchar* const column =
      OPERAND(1) + (tile.image * layout.image_stride + across.span.first * layout.column_stride);
  barrier(CLK_LOCAL_MEM_FENCE);
  if (FEW_TAPS) PrefetchRows(column, plans);

  const int rows = COLUMN < tile.end.x ? tile.end.y : 0;
  FOR_EACH_CHANNEL (tile, channel) {
    const float4 fill = LoadLanes(OWN, CONSTANT(4) + channel * SIZE_OF(OWN), SIZE_OF(OWN), LANES);
    global const uchar* const source = column + channel * layout.channel_stride;
    NO_UNROLL for (int top = FIRST_ROW; top < rows; top += AT_ONCE * ROW_STEP) {
      float4 pixels[AT_ONCE];
      bool filled[AT_ONCE];
      bool all_filled = true;
      UNROLL for (int i = 0; i < AT_ONCE; ++i) {
        pixels[i] = fill;
        filled[i] = across.filled | plans[top + i * ROW_STEP].filled;
        all_filled &= filled[i];
      }
      if (!all_filled) {
        UNROLL for (int i = 0; i < AT_ONCE; ++i) {
          pixels[i] =
              Total(ROW_TAPS > 0 ? SumPlanned(source, &layout, &across, plans + top + i * ROW_STEP)
                                 : SumAnyRows(source, &layout, &across, TAPS_DOWN(top)));
        }
      }
      UNROLL for (int i = 0; i < AT_ONCE; ++i) {
        Put(&tile, top + i * ROW_STEP, channel, filled[i] ? fill : pixels[i]);
      }
    }
  }
  Flush(&tile);
}

#endif
