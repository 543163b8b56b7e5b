// The stencil whose fold comes apart into a column's and a row's, for one to four channels. It
// takes a tile in bands of rows: down the columns into local memory, then along the rows. In both
// passes a work-item makes a run of values, and loads each tap once for all of them.
//
// Operands: those of lib/stencil.h. Only a sum has weights: the row's, and then the column's. Each
// takes MOST_TAPS + 3 floats and starts at the fourth, so that all taps after the first come in
// aligned fours.
// Options: those of lib/halo_tile.h; MOST_TAPS, one more than a multiple of 4; BAND, 8, 16 or 32
// rows; SPAN, the 4 or 8 pixels of a row that a work-item makes; BOXED, to copy the source to local
// memory first, if it is contiguous bytes; PTX.
#include "kernels/lib/halo_tile.h"

#define BAND_ROW_CHUNKS(most_taps, channels) ROW_CHUNKS(kTileWidth + (most_taps)-1, 4 * (channels))

#ifdef __OPENCL_VERSION__

#define RUN (BAND < 16 ? BAND : 16)
#define BOX_CHUNKS HALO_CHUNKS(MOST_TAPS, SOURCE_BYTES)
#define BAND_CHUNKS BAND_ROW_CHUNKS(MOST_TAPS, LANES)

// The extremes compare ranks, which keeps every type exact.
#define SUMS (FOLD == 0)  // kFoldSum, which the preprocessor cannot see.
#if SUMS
typedef float Number;
typedef float4 Number4;
#else
typedef int Number;
typedef int4 Number4;
#endif

// One element's column of the halo, from some row on.
typedef struct {
  local const uchar* boxed;
  // The image's column and rows, each -1 for the border value.
  int x;
  volatile local const int* rows;  // Compilers would keep every row's address in registers.
  global const uchar* pixels;      // In the image's row 0.
  long row_stride;
  uint border_bits;
  float zero;
} Column;

INLINE uint BitsAt(const Column* column, int row) {
  if (BOXED) return column->boxed[16 * BOX_CHUNKS * row];
  // A branch between the loads is slower. LLVM would also merge it with its like before a pass's
  // loop, and PoCL crashes on a loop with two entries.
  const int y = column->rows[row];
  const uint bits =
      LOAD_BITS(global, SIZE_OF(SRC), column->pixels + max(y, 0) * column->row_stride);
  return select(bits, column->border_bits, (column->x | y) < 0);
}

INLINE Number NumberAt(const Column* column, int row) {
  const uint bits = BitsAt(column, row);
  if (!SUMS) return RankOf(SRC, bits);
  if (SRC > INT16) return FloatOfBits(SRC, bits);
  return as_float(as_int(ROUNDER) + RankOf(SRC, bits)) - (ROUNDER + column->zero);
}

#if SUMS
INLINE float Start(global const float* weights, float tap) { return weights[3] * tap; }
INLINE float Take(float so_far, float weight, float tap) { return fma(weight, tap, so_far); }
#else
INLINE int Start(global const float* weights, int tap) { return tap; }
INLINE int Take(int so_far, float weight, int tap) {
  return FOLD == kFoldMin ? min(so_far, tap) : max(so_far, tap);
}
#endif

// Defines a work-item's part of one pass: `count` folds of taps that are `step` values apart.
// LOAD(line, first, to) fetches four values. It is a macro because compilers keep `window` in
// registers only if they know its loops' bounds before they inline.
#define DEFINE_PASS(Name, Line, LOAD, count, step)                                        \
  INLINE void Name(Line line, global const float* weights, int taps, Number* folds) {     \
    enum { kFour = 4 * (step) };                                                          \
    Number window[(count) + 2 * kFour];                                                   \
    UNROLL for (int i = 0; i < (count) + kFour; i += 4) LOAD(line, i, window + i);        \
    UNROLL for (int i = 0; i < (count); ++i) folds[i] = Start(weights, window[i]);        \
    NO_UNROLL for (int done = 1;; done += 8) {                                            \
      const int start = (done - 1) * (step);                                              \
      UNROLL for (int four = 0; four < 8; four += 4) {                                    \
        if (four > 0 && done + four >= taps) continue;                                    \
        UNROLL for (int i = (count) + kFour; i < (count) + 2 * kFour; i += 4) {           \
          if (four > 0) LOAD(line, start + i, window + i);                                \
        }                                                                                 \
        float weight[4] = {0};                                                            \
        if (SUMS) vstore4(*(global const float4*)(weights + 3 + done + four), 0, weight); \
        UNROLL for (int k = 0; k < 4; ++k) {                                              \
          if (done + four + k >= taps) continue;                                          \
          UNROLL for (int i = 0; i < (count); ++i) {                                      \
            folds[i] = Take(folds[i], weight[k], window[i + (four + k + 1) * (step)]);    \
          }                                                                               \
        }                                                                                 \
      }                                                                                   \
      if (done + 8 >= taps) break;                                                        \
      UNROLL for (int i = 0; i < (count); ++i) window[i] = window[i + 2 * kFour];         \
      UNROLL for (int i = (count); i < (count) + kFour; i += 4) {                         \
        LOAD(line, start + 2 * kFour + i, window + i);                                    \
      }                                                                                   \
    }                                                                                     \
  }

INLINE void LoadDown(const Column* column, int first, Number* to) {
  UNROLL for (int i = 0; i < 4; ++i) to[i] = NumberAt(column, first + i);
}

INLINE void LoadAlong(local const Number4* row, int first, Number* to) {
  vstore4(row[(uint)first / 4], 0, to);
}

DEFINE_PASS(FoldDown, const Column*, LoadDown, RUN, 1)
DEFINE_PASS(FoldAlong, local const Number4*, LoadAlong, SPAN* LANES, LANES)

// `at` has the original element. A UINT8 is left to PackBytes() to saturate.
INLINE uint ResultOf(global const StencilParams* params, Number fold, local const uchar* at) {
  if (!SUMS) return BitsOfRank(OWN, fold);
  if (HALF_UP && !BLEND) return (int)(fold + 0.5f);
  const float original = BLEND ? FloatOfBits(OWN, LOAD_BITS(local, SIZE_OF(OWN), at)) : 0;
  const float result = Blended(params, original, fold * params->scale + params->output_zero);
  return OWN == UINT8 ? convert_int_sat_rte(result) : BitsOfFloat(OWN, Saturate(OWN, result));
}

// The word of results that the folds from `folds` on make, to be stored at `at`.
INLINE uint WordOf(global const StencilParams* params, const Number* folds, local const uchar* at) {
  enum { kSize = SIZE_OF(OWN) };
  uint bits[4];
  uint word = 0;
  UNROLL for (int i = 0; i < 4 / kSize; ++i) {
    bits[i] = ResultOf(params, folds[i], at + i * kSize);
    word |= LowBytes(bits[i], kSize) << 8 * kSize * i;
  }
  return OWN == UINT8 ? PackBytes(bits[0], bits[1], bits[2], bits[3]) : word;
}

KERNEL(stencil_separable) {
  local uint4 box[BOXED ? BOX_CHUNKS * (TILE_HEIGHT + MOST_TAPS - 1) : 1];
  local Number4 band[BAND * BAND_CHUNKS];
  FIND_ROW(StencilParams);
  DECLARE_HALO_TILE(MOST_TAPS);
#if BOXED
  local const uchar* const boxed = FillHalo(&source, &halo, BOX_CHUNKS, box);
#else
  local const uchar* const boxed = (local const uchar*)box;
#endif
  global const float* const weights = (global const float*)CONSTANT(2);
  const int width = params->width;
  const int height = params->height;
  const int columns = halo.size.x * LANES;

  NO_UNROLL for (int top = 0; top < tile.end.y; top += BAND) {
    NO_UNROLL for (int n = ITEM; n < columns * (BAND / RUN); n += GROUP) {
      const bool second = BAND > RUN && n >= columns;
      const uint element = second ? n - columns : n;
      const int run = second ? RUN : 0;
      const int x = Fold(halo.left + (int)(element / LANES), source.layout.width, source.border);
      const Column column = {boxed + (16 * BOX_CHUNKS * (top + run) + element),
                             x,
                             halo.rows + (top + run),
                             source.pixels + (max(x, 0) * source.layout.column_stride +
                                              element % LANES * source.layout.channel_stride),
                             source.layout.row_stride,
                             LOAD_BITS(global, SIZE_OF(SRC), source.border_value),
                             params->source_zero};
      Number folds[RUN];
      FoldDown(&column, weights + MOST_TAPS + 3, height, folds);
      local Number* const to = (local Number*)(band + run * BAND_CHUNKS) + element;
      UNROLL for (int r = 0; r < RUN; ++r) to[4 * BAND_CHUNKS * r] = folds[r];
      // The originals wait where their results will be.
      const uint original = element - width / 2 * LANES;
      if (BLEND && original < kTileWidth * LANES) {
        UNROLL for (int r = 0; r < RUN; ++r) {
          StoreLocalBits(SIZE_OF(OWN), BitsAt(&column, height / 2 + r),
                         results + ((top + run + r) * RESULT_PITCH + original * SIZE_OF(OWN)));
        }
      }
    }
    barrier(CLK_LOCAL_MEM_FENCE);

    // Neighbouring work-items take different rows, which start in different banks.
    NO_UNROLL for (uint n = ITEM; n < BAND * kTileWidth / SPAN; n += GROUP) {
      const int row = n % BAND;
      const int x = n / BAND * SPAN;
      if (x >= tile.end.x) continue;
      Number folds[SPAN * LANES];
      FoldAlong(band + (row * BAND_CHUNKS + x / 4 * LANES), weights, width, folds);
      local uchar* const to = results + ((top + row) * RESULT_PITCH + x * RESULT_BYTES);
      uint words[SPAN * RESULT_BYTES / 4];
      UNROLL for (int i = 0; i < SPAN * RESULT_BYTES / 4; ++i) {
        words[i] = WordOf(params, folds + 4 * i / SIZE_OF(OWN), to + 4 * i);
      }
      UNROLL for (int i = 0; i < SPAN * RESULT_BYTES / 4; ++i) {
        if (SPAN * RESULT_BYTES % 8 != 0) {
          ((local uint*)to)[i] = words[i];
        } else if (i % 2 == 0) {
          ((local uint2*)to)[i / 2] = (uint2)(words[i], words[i + 1]);
        }
      }
    }
    barrier(CLK_LOCAL_MEM_FENCE);
  }
  StoreResults(&tile, results);
}

#endif
