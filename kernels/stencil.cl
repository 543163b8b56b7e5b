// The stencil for any window, type and fold. A work-item takes a run of rows, so that each source
// pixel it loads serves all of them.
//
// Operands and options: those of lib/stencil.h and lib/source_box.h. A box has room for any tile.
#include "kernels/lib/stencil.h"

#ifdef __OPENCL_VERSION__
#include "kernels/lib/source_box.h"

#define RUN (TILE_HEIGHT / ROW_STEP)

// Where a work-item's taps are: the first in the image, and in the box if there is one.
typedef struct {
  const Source* source;
  int2 first;
  long channel;
  local const uint* boxed;
  int pitch;
} Taps;

typedef enum { kInBox, kInImage, kAnywhere } TapPlace;

INLINE float4 TapAt(const Taps* taps, TapPlace place, int i, int j) {
  if (place == kInBox) return PixelOfWord(taps->boxed[j * taps->pitch + i]);
  const Source* const source = taps->source;
  const int2 at = taps->first + (int2)(i, j);
  if (place == kInImage) return PixelAt(source, at.x, at.y, taps->channel);
  return Tap(source, Fold(at.x, source->layout.width, source->border),
             Fold(at.y, source->layout.height, source->border), taps->channel);
}

// A sum weighs its taps. The extremes take those whose weight is not 0.
INLINE float4 Take(float4 so_far, float weight, float4 tap) {
  if (FOLD == kFoldSum) return fma((float4)weight, tap, so_far);
  return weight != 0 ? FOLD_EXTREME(so_far, tap) : so_far;
}

INLINE void FoldWeighted(global const StencilParams* params, global const float* weights,
                         const Taps* taps, TapPlace place, float4* results) {
  const int width = params->width;
  const int height = params->height;
  const float zero = params->source_zero;
  NO_UNROLL for (int i = 0; i < width; ++i) {
    // A window that slides down the column.
    float4 window[RUN];
    UNROLL for (int r = 1; r < RUN; ++r) window[r] = TapAt(taps, place, i, r - 1) - zero;
    NO_UNROLL for (int j = 0; j < height; ++j) {
      UNROLL for (int r = 1; r < RUN; ++r) window[r - 1] = window[r];
      window[RUN - 1] = TapAt(taps, place, i, j + RUN - 1) - zero;
      const float weight = weights[j * width + i];
      UNROLL for (int r = 0; r < RUN; ++r) results[r] = Take(results[r], weight, window[r]);
    }
  }
}

// A narrow integer's rank follows from its sum with ROUNDER, and any other's from its FLOAT32.
#define RANKED_AS_FLOAT (SRC > INT16)

INLINE void RanksAt(const Taps* taps, TapPlace place, int i, int j, int* ranks) {
  float tap[4];
  vstore4(TapAt(taps, place, i, j), 0, tap);
  UNROLL for (int c = 0; c < LANES; ++c) {
    ranks[c] = RANKED_AS_FLOAT ? RankOf(FLOAT32, as_uint(tap[c])) : as_int(tap[c] + ROUNDER);
  }
}

// Finds the median a bit at a time: it is the highest rank that at most half the taps are below.
INLINE void FoldMedian(global const StencilParams* params, const Taps* taps, TapPlace place,
                       float4* results) {
  enum { kValues = RUN * LANES };
  const int side = params->width;
  uint found[kValues];
  UNROLL for (int v = 0; v < kValues; ++v) {
    found[v] = RANKED_AS_FLOAT ? INT_MIN : as_int(LowestOf(SRC) + ROUNDER);
  }
  NO_UNROLL for (uint bit = 1U << (RANKED_AS_FLOAT ? 31 : 8 * SIZE_OF(SRC) - 1); bit; bit /= 2) {
    int below[kValues] = {0};
    UNROLL for (int v = 0; v < kValues; ++v) found[v] += bit;
    NO_UNROLL for (int i = 0; i < side; ++i) {
      int window[kValues];
      UNROLL for (int r = 1; r < RUN; ++r) RanksAt(taps, place, i, r - 1, window + r * LANES);
      NO_UNROLL for (int j = 0; j < side; ++j) {
        UNROLL for (int v = LANES; v < kValues; ++v) window[v - LANES] = window[v];
        RanksAt(taps, place, i, j + RUN - 1, window + kValues - LANES);
        UNROLL for (int v = 0; v < kValues; ++v) below[v] += window[v] < (int)found[v];
      }
    }
    UNROLL for (int v = 0; v < kValues; ++v) found[v] -= below[v] > side * side / 2 ? bit : 0;
  }
  UNROLL for (int r = 0; r < RUN; ++r) {
    float pixel[4] = {0};
    UNROLL for (int c = 0; c < LANES; ++c) {
      const int rank = found[r * LANES + c];
      pixel[c] = RANKED_AS_FLOAT ? as_float(BitsOfRank(FLOAT32, rank)) : as_float(rank) - ROUNDER;
    }
    results[r] = vload4(0, pixel) - params->source_zero;
  }
}

// Averages the taps' differences from the middle one, which keeps a flat region exactly flat.
INLINE void FoldBilateral(global const StencilParams* params, global const float* weights,
                          const Taps* taps, TapPlace place, float4* results) {
  // The taps of a column that go through the window without its sliding.
  enum { kPiece = 5 };
  const int side = params->width;
  const int radius = side / 2;
  const float falloff = params->falloff;
  float4 middles[RUN];
  float shifts[RUN][LANES] = {{0}};
  float totals[RUN];
  UNROLL for (int r = 0; r < RUN; ++r) {
    middles[r] = TapAt(taps, place, radius, radius + r);
    totals[r] = 1;
  }
  NO_UNROLL for (int i = 0; i < side; ++i) {
    const int top = (int)weights[side + i];
    const int end = side - top;
    NO_UNROLL for (int first = top; first < end; first += kPiece) {
      float4 window[RUN + kPiece - 1];
      UNROLL for (int r = 0; r < RUN - 1; ++r) window[r] = TapAt(taps, place, i, first + r);
      UNROLL for (int k = 0; k < kPiece; ++k) {
        const int j = first + k;
        if (j == end) break;
        window[RUN - 1 + k] = TapAt(taps, place, i, j + RUN - 1);
        if (i == radius && j == radius) continue;
        const float nearness = weights[i] + weights[j];
        UNROLL for (int r = 0; r < RUN; ++r) {
          float apart[4];
          vstore4(window[k + r] - middles[r], 0, apart);
          float distance = fabs(apart[0]);
          UNROLL for (int c = 1; c < LANES; ++c) distance += fabs(apart[c]);
          const float weight = native_exp2(fma(distance * falloff, distance, nearness));
          UNROLL for (int c = 0; c < LANES; ++c) shifts[r][c] = fma(weight, apart[c], shifts[r][c]);
          totals[r] += weight;
        }
      }
    }
  }
  UNROLL for (int r = 0; r < RUN; ++r) {
    float shift[4] = {0};
    UNROLL for (int c = 0; c < LANES; ++c) shift[c] = shifts[r][c];
    results[r] = fma(vload4(0, shift), (float4)(1 / totals[r]), middles[r] - params->source_zero);
  }
}

// `place` is a constant.
INLINE void FoldTaps(global const StencilParams* params, global const float* weights,
                     const Taps* taps, TapPlace place, float4* results) {
  if (FOLD == kFoldMedian) {
    FoldMedian(params, taps, place, results);
  } else if (FOLD == kFoldBilateral) {
    FoldBilateral(params, weights, taps, place, results);
  } else {
    FoldWeighted(params, weights, taps, place, results);
  }
}

// What is stored for the fold of the pixel at `at`.
INLINE float4 Finished(global const StencilParams* params, global const uchar* originals, int2 at,
                       long channel, float4 folded) {
  const float4 scaled = folded * params->scale + params->output_zero;
  if (!HALF_UP && !BLEND) return scaled;
  float values[4];
  float original[4] = {0};
  vstore4(scaled, 0, values);
  if (BLEND) {
    global const ImageLayout* const layout = &params->originals;
    originals += min(at.y, layout->height - 1) * layout->row_stride + at.x * layout->column_stride;
    vstore4(
        LoadLanes(OWN, originals + channel * layout->channel_stride, layout->channel_stride, LANES),
        0, original);
  }
  UNROLL for (int c = 0; c < LANES; ++c) values[c] = Blended(params, original[c], values[c]);
  return vload4(0, values);
}

KERNEL(stencil) {
  local uint4 box_words[BOX_WORDS > 0 ? BOX_WORDS / 4 : 1];
  FIND_ROW(StencilParams);
  DECLARE_TILE(tile, &params->store);
  const Source source =
      SourceOf(OPERAND(1), tile.image, &params->source, params->border, CONSTANT(3));
  global const float* const weights = (global const float*)CONSTANT(2);
  global const uchar* const originals =
      BLEND ? OPERAND(4) + tile.image * params->originals.image_stride : 0;
  const int2 size = (int2)(params->width, params->height);
  const int2 corner = tile.corner - size / 2;
  const int top = FIRST_ROW * RUN;
  Taps taps = {&source, corner + (int2)(COLUMN, top), 0, (local const uint*)box_words, 0};
#if BOX_WORDS > 0
  Box box;
  PlaceBox(&box, &source, corner, corner + size + (int2)(kTileWidth - 2, TILE_HEIGHT - 2), true);
  FillBox(&source, &box, box_words);
  barrier(CLK_LOCAL_MEM_FENCE);
  taps.pitch = box.pitch;
  taps.boxed += top * box.pitch + (taps.first.x - box.corner.x);
#endif
  const bool inside = taps.first.x >= 0 && taps.first.y >= 0 &&
                      taps.first.x + size.x <= source.layout.width &&
                      taps.first.y + size.y + RUN - 1 <= source.layout.height;
  if (InWindow(&tile, top)) {
    FOR_EACH_CHANNEL (tile, channel) {
      taps.channel = channel;
      float4 results[RUN];
      UNROLL for (int r = 0; r < RUN; ++r) results[r] = FOLD_START;
      if (BOX_WORDS > 0) {
        FoldTaps(params, weights, &taps, kInBox, results);
      } else if (inside) {
        FoldTaps(params, weights, &taps, kInImage, results);
      } else {
        FoldTaps(params, weights, &taps, kAnywhere, results);
      }
      UNROLL for (int r = 0; r < RUN; ++r) {
        const int2 at = tile.corner + (int2)(COLUMN, top + r);
        Put(&tile, top + r, channel, Finished(params, originals, at, channel, results[r]));
      }
    }
  }
  Flush(&tile);
}

#endif
