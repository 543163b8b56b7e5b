// Samples a tile from a copy of its source pixels in local memory, a word each. Borders are applied
// while copying, so sampling needs no checks. The results are those of Sample(), bit for bit.
//
// Options: those of lib/sample.h; BOX_WORDS, which is 0 unless the source is PACKED_SOURCE.
#pragma once

#include "kernels/lib/sample.h"

// Rows whose loads a work-item has under way at once.
#define BOX_LOADS 3

// Rows of quads of pixels.
typedef struct {
  int2 corner;  // x is a multiple of 4, so no quad spans the image's left edge.
  int quads;
  int rows;   // 0 if the pixels do not fit.
  int pitch;  // In words.
  // The work-items copy this many rows at a time, each keeping to one column of quads.
  int rows_per_turn;
  uint quads_reciprocal;       // 2^16 / quads, rounded up.
  global const uchar* source;  // At the corner, which may lie outside the image.
  uint4 border;                // A quad of the border value, as an image would hold it.
  // Only the quads within two slanted strips are copied. These are the strips' rows at the first
  // quad, and how far they fall with each further one.
  float2 tops;
  float2 bottoms;
  float2 slopes;
} Box;

INLINE uint PixelWord(global const uchar* pixel) {
  uint word = 0;
  UNROLL for (int i = 0; i < LANES; ++i) word |= (uint)pixel[i] << 8 * i;
  return word;
}

// The words of four like pixels, as an image holds them.
INLINE uint4 RepeatPixel(uint pixel) {
  if (LANES != 3) return pixel * (LANES == 1 ? 0x01010101U : LANES == 2 ? 0x10001U : 1);
  return (uint4)pixel >> (uint4)(0, 8, 16, 0) | (uint4)pixel << (uint4)(24, 16, 8, 0);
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
  const bool fits = box->quads <= GROUP && (long)box->pitch * size.y <= BOX_WORDS;
  box->rows = fits ? size.y : 0;
  box->source =
      source->pixels + (first.y * source->layout.row_stride + (long)box->corner.x * LANES);
  box->border = RepeatPixel(PixelWord(source->border_value));
  box->tops = box->slopes = 0;
  box->bottoms = (float)size.y;
}

// Leaves out quads that lie further than `reach` each way from a convex shape. Its four `corners`
// count from `origin`, and the first is beside the next two. A turned tile needs half of its box.
INLINE void NarrowBox(Box* box, int2 origin, const float2* corners, float reach) {
  // Any slopes would give true bounds, and those of the sides give the closest.
  const float4 sides = (float4)(corners[1], corners[2]) - corners[0].xyxy;
  const float2 slopes = fmin(fmax(native_divide(sides.odd, sides.even), -8.0f), 8.0f);
  const float2 first_middle = convert_float2(box->corner - origin) + (float2)(1.5f, 0);
  float2 low = INFINITY;
  float2 high = -INFINITY;
  UNROLL for (int i = 0; i < 4; ++i) {
    const float2 at = corners[i] - first_middle;
    low = fmin(low, at.y - slopes * at.x);
    high = fmax(high, at.y - slopes * at.x);
  }
  const float2 margin = reach + fabs(slopes) * (reach + 1.5f);
  box->tops = low - margin;
  box->bottoms = high + margin;
  box->slopes = 4 * slopes;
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

// Copies a column of quads from `row` down, with a constant border. `aligned` is a constant.
INLINE void CopyQuads(const Source* source, const Box* box, int quad, int row, bool aligned,
                      local uint4* to) {
  const int step = box->rows_per_turn;
  const float2 tops = fma((float2)quad, box->slopes, box->tops);
  const float2 bottoms = fma((float2)quad, box->slopes, box->bottoms);
  const int top = max(convert_int_rtp(fmax(tops.x, tops.y)), 0);
  const int end = min((int)fmin(bottoms.x, bottoms.y) + 1, box->rows);
  const bool in_image = (uint)(box->corner.x + 4 * quad) < (uint)source->layout.width;
  const int image_top = max(top, -box->corner.y);
  const int image_end = min(end, source->layout.height - box->corner.y);
  const uint wanted_rows = max(end - top, 0);
  const uint image_rows = in_image ? max(image_end - image_top, 0) : 0;
  global const uchar* from =
      box->source + ((uint)row * source->layout.row_stride + 4U * LANES * quad);
  const long advance = (uint)step * source->layout.row_stride;
  NO_UNROLL for (; row < end; row += BOX_LOADS * step) {
    uint4 loaded[BOX_LOADS];
    UNROLL for (int i = 0; i < BOX_LOADS; ++i, from += advance) {
      loaded[i] = box->border;
      if ((uint)(row + i * step - image_top) >= image_rows) continue;
      loaded[i] = aligned ? LoadAligned(from, LANES) : LoadUnaligned(from, LANES);
    }
    UNROLL for (int i = 0; i < BOX_LOADS; ++i, to += step * ((uint)box->pitch / 4)) {
      if ((uint)(row + i * step - top) < wanted_rows) *to = SpreadQuad(loaded[i]) ^ SIGN_FLIP;
    }
  }
}

INLINE void FillBox(const Source* source, const Box* box, local uint4* words) {
  const int step = box->rows_per_turn;
  const int first_row = ITEM * box->quads_reciprocal >> 16;
  if (first_row >= step) return;
  const int quad = ITEM - first_row * box->quads;
  const int pitch = (uint)box->pitch / 4;
  const int x = box->corner.x + 4 * quad;
  const int y = box->corner.y;
  const int inside = source->layout.width - x;
  words += quad;
  if (source->border != kBorderConstant &&
      (x < 0 || y < 0 || inside < 4 || y > source->layout.height - box->rows)) {
    NO_UNROLL for (int row = first_row; row < box->rows; row += step) {
      words[row * pitch] = FoldedQuad(source, x, y + row) ^ SIGN_FLIP;
    }
    return;
  }

  if ((Misalignment(source->pixels, 4) | (int)source->layout.row_stride & 3) == 0) {
    CopyQuads(source, box, quad, first_row, true, words + first_row * pitch);
  } else {
    CopyQuads(source, box, quad, first_row, false, words + first_row * pitch);
  }
  if (inside < 1 || inside > 3) return;
  // These quads span the image's right edge.
  NO_UNROLL for (int row = first_row; row < box->rows; row += step) {
    UNROLL for (int i = 1; i < 4; ++i) {
      if (i >= inside) ((local uint*)(words + row * pitch))[i] = box->border.x ^ SIGN_FLIP;
    }
  }
}

#ifdef INTERPOLATION

// What SampleBox() takes for the point that its offsets count from.
INLINE uint OriginInBox(const Box* box, int2 origin) {
  const uint2 place = as_uint2(origin - box->corner) - as_uint2(WHOLE_BIAS);
  return place.y * box->pitch + place.x;
}

INLINE float4 SampleBox(const Box* box, local const uint4* words, uint origin, float2 offset) {
  const Point point = BiasedPoint(offset);
  const uint2 first = as_uint2(FirstTap(point));
  local const uint* const taps =
      (local const uint*)words + (first.y * box->pitch + origin + first.x);
  float4 rows[4];
  UNROLL for (int j = 0; j < TAPS; ++j) {
    local const uint* const row = taps + j * box->pitch;
#if FIXED_COLUMNS
    rows[j] = BlendPair(row[0], row[1], 4, point);
#else
    float4 pixels[4];
    UNROLL for (int i = 0; i < TAPS; ++i) pixels[i] = PixelOfWord(row[i]);
    rows[j] = BlendAcross(pixels, point.fraction.x);
#endif
  }
  return BlendDown(rows, point.fraction.y);
}

#endif
