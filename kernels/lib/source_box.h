// Samples a tile from a copy of its source pixels in local memory, a word each. Borders are applied
// while copying, so sampling needs no checks. The results are those of Sample(), bit for bit.
//
// Options: those of lib/sample.h; BOX_WORDS, which is 0 unless the source's pixels are contiguous,
// with one to four 8-bit channels; PTX.
#pragma once

#include "kernels/lib/sample.h"

// INT8 is kept in the box as UINT8, 128 higher.
#define SIGN_FLIP (SRC == INT8 ? 0x80808080 : 0)
// Rows whose loads a work-item has under way at once.
#define BOX_LOADS 4

// Rows of quads of pixels.
typedef struct {
  int2 corner;  // x is a multiple of 4, so no quad spans the image's left edge.
  int quads;
  int rows;   // 0 if the pixels do not fit.
  int pitch;  // In words.
  // The work-items copy this many rows at a time, each keeping to one column of quads.
  int rows_per_turn;
  uint quads_reciprocal;  // 2^16 / quads, rounded up.
  uint border_word;
} Box;

INLINE uint PixelWord(global const uchar* pixel) {
  uint word = 0;
  UNROLL for (int i = 0; i < LANES; ++i) word |= (uint)pixel[i] << 8 * i;
  return word;
}

// Makes the box hold the pixels from `first` to `last`.
INLINE void PlaceBox(Box* box, const Source* source, int2 first, int2 last, bool along_rows) {
  box->corner = (int2)(first.x & ~3, first.y);
  const int2 size = last + 1 - box->corner;
  box->quads = (size.x + 3) / 4;
  box->quads_reciprocal = 65535U / (uint)box->quads + 1;
  box->rows_per_turn = GROUP * box->quads_reciprocal >> 16;
  // Neighbours that move mostly along a row hit different banks if rows are whole turns of the
  // banks apart; those that move mostly down need rows that are not.
  box->pitch = (size.x + 31) & ~31;
  if (!along_rows || (long)box->pitch * size.y > BOX_WORDS) box->pitch = 4 * (box->quads | 1);
  const bool fits = box->quads <= GROUP && (long)box->pitch * size.y <= BOX_WORDS &&
                    abs(source->layout.row_stride) * size.y < INT_MAX;
  box->rows = fits ? size.y : 0;
}

// Four pixels of LANES bytes to a word each; a word's other bytes are junk.
INLINE uint4 SpreadQuad(uint4 words) {
  if (LANES == 1) return (uint4)words.x >> (uint4)(0, 8, 16, 24);
  if (LANES == 2) return words.xxyy >> (uint4)(0, 16, 0, 16);
  if (LANES == 4) return words;
  return (uint4)(words.x, Funnel(words.x, words.y, 24), Funnel(words.y, words.z, 16), words.z >> 8);
}

INLINE uint4 FoldedQuad(const Source* source, int x, int y) {
  global const uchar* const row =
      source->pixels + Fold(y, source->layout.height, source->border) * source->layout.row_stride;
  if (x >= 0 && x <= source->layout.width - 4)
    return SpreadQuad(LoadUnaligned(row + (long)x * LANES, LANES));
  uint4 quad = 0;
  NO_UNROLL for (int i = 0; i < 4; ++i) {
    quad =
        (uint4)(quad.yzw,
                PixelWord(row + (long)Fold(x + i, source->layout.width, source->border) * LANES));
  }
  return quad;
}

INLINE void FillBox(const Source* source, const Box* box, local uint4* words) {
  const int step = box->rows_per_turn;
  const int first_row = ITEM * box->quads_reciprocal >> 16;
  if (first_row >= step) return;
  const int quad = ITEM - first_row * box->quads;
  const int pitch = (uint)box->pitch / 4;
  const int width = source->layout.width;
  const int height = source->layout.height;
  const int x = box->corner.x + 4 * quad;
  const int y = box->corner.y;
  if (source->border != kBorderConstant &&
      (x < 0 || y < 0 || x > width - 4 || y > height - box->rows)) {
    NO_UNROLL for (int row = first_row; row < box->rows; row += step) {
      words[row * pitch + quad] = FoldedQuad(source, x, y + row) ^ SIGN_FLIP;
    }
    return;
  }

  // Loading some quad of the image and then choosing is cheaper than a branch between the loads.
  const int inside = x < 0 ? 0 : width - x;
  const int top = clamp(y, 0, height - 1);
  const int last = clamp(y + box->rows - 1, 0, height - 1) - top;
  global const uchar* const column =
      source->pixels + (top * source->layout.row_stride + (long)(inside > 0 ? x : 0) * LANES);
  const int stride = (int)source->layout.row_stride;
  NO_UNROLL for (int start = first_row; start < box->rows; start += BOX_LOADS * step) {
    uint4 loaded[BOX_LOADS];
    UNROLL for (int i = 0; i < BOX_LOADS; ++i) {
      loaded[i] =
          LoadUnaligned(column + clamp(y - top + start + i * step, 0, last) * stride, LANES);
    }
    UNROLL for (int i = 0; i < BOX_LOADS; ++i) {
      const int row = start + i * step;
      const int4 wanted = (int4)((uint)(y + row) < (uint)height ? inside : 0) > (int4)(0, 1, 2, 3);
      const uint4 pixels = select((uint4)box->border_word, SpreadQuad(loaded[i]), wanted);
      if (row < box->rows) words[row * pitch + quad] = pixels ^ SIGN_FLIP;
    }
  }
}

INLINE float4 PixelOfWord(uint word) {
  return as_float4(((uint4)word >> (uint4)(0, 8, 16, 24) & 255) | as_uint(0x1p23f)) -
         (0x1p23f - LowestOf(SRC));
}

#ifdef INTERPOLATION

#if PTX && FIXED_COLUMNS
// BlendAcross() of two words, by dot products of 16-bit weights and bytes.
INLINE float4 BlendWords(local const uint* pair, uint fraction) {
  const uint weights = fraction * 0xffff + (1 << COLUMN_BITS);
  const uint bias = as_uint(ROW_BIAS + LowestOf(SRC) * COLUMN_STEPS);
  uint low, high;
  uint4 sums;
  asm("prmt.b32 %0, %1, %2, 0x5140;" : "=r"(low) : "r"(pair[0]), "r"(pair[1]));
  asm("prmt.b32 %0, %1, %2, 0x7362;" : "=r"(high) : "r"(pair[0]), "r"(pair[1]));
  asm("dp2a.lo.u32.u32 %0, %1, %2, %3;" : "=r"(sums.x) : "r"(weights), "r"(low), "r"(bias));
  asm("dp2a.hi.u32.u32 %0, %1, %2, %3;" : "=r"(sums.y) : "r"(weights), "r"(low), "r"(bias));
  asm("dp2a.lo.u32.u32 %0, %1, %2, %3;" : "=r"(sums.z) : "r"(weights), "r"(high), "r"(bias));
  asm("dp2a.hi.u32.u32 %0, %1, %2, %3;" : "=r"(sums.w) : "r"(weights), "r"(high), "r"(bias));
  return as_float4(sums);
}
#endif

INLINE float4 SampleBox(const Box* box, local const uint4* words, int2 origin, float2 offset) {
  const Point point = PointAt(0, offset);
  const int2 first = FirstTap(point);
  const int2 start = origin - box->corner;
  local const uint* const taps = (local const uint*)words + (start.y * box->pitch + start.x) +
                                 (first.y * box->pitch + first.x);
  float4 rows[4];
  UNROLL for (int j = 0; j < TAPS; ++j) {
#if PTX && FIXED_COLUMNS
    rows[j] = BlendWords(taps + j * box->pitch, FixedColumn(offset.x) % (1 << COLUMN_BITS));
#else
    float4 pixels[4];
    UNROLL for (int i = 0; i < TAPS; ++i) pixels[i] = PixelOfWord(taps[j * box->pitch + i]);
    rows[j] = BlendAcross(pixels, point.fraction.x);
#endif
  }
  return BlendDown(rows, point.fraction.y);
}

#endif
