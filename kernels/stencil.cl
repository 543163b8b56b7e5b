// The stencil: folds each pixel's neighbourhood into one value, channel by channel. A work-item
// takes a run of rows, so that each source pixel it loads serves all of them.
//
// Operands: the output, the images, the weights and the border value.
// Options: those of lib/source_box.h; FOLD; SEPARABLE, if the weights are a row and then a column.
#include "kernels/lib/fold.h"

typedef struct {
  ImageStore store;
  ImageLayout source;
  int border;
  int width;
  int height;
  // The result is the fold of (tap - source_zero), times scale, plus output_zero.
  float source_zero;
  float scale;
  float output_zero;
} StencilParams;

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

// `place` is a constant.
INLINE void FoldTaps(global const StencilParams* params, global const float* weights,
                     const Taps* taps, TapPlace place, float4* results) {
  const int width = params->width;
  const int height = params->height;
  const float zero = params->source_zero;
#if SEPARABLE
  NO_UNROLL for (int j = 0; j < height + RUN - 1; ++j) {
    float4 row = FOLD_START;
    NO_UNROLL for (int i = 0; i < width; ++i) {
      row = Take(row, weights[i], TapAt(taps, place, i, j) - zero);
    }
    UNROLL for (int r = 0; r < RUN; ++r) {
      if ((uint)(j - r) < (uint)height) results[r] = Take(results[r], weights[width + j - r], row);
    }
  }
#else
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
#endif
}

KERNEL(stencil) {
  local uint4 box_words[BOX_WORDS > 0 ? BOX_WORDS / 4 : 1];
  FIND_ROW(StencilParams);
  DECLARE_TILE(tile, &params->store);
  const Source source =
      SourceOf(OPERAND(1), tile.image, &params->source, params->border, CONSTANT(3));
  global const float* const weights = (global const float*)CONSTANT(2);
  const int2 size = (int2)(params->width, params->height);
  const int2 corner = tile.corner - size / 2;
  const int top = FIRST_ROW * RUN;
  Taps taps = {&source, corner + (int2)(COLUMN, top), 0, (local const uint*)box_words, 0};
  bool boxed = false;
#if BOX_WORDS > 0
  Box box;
  box.border_word = PixelWord(source.border_value);
  PlaceBox(&box, &source, corner, corner + size + (int2)(kTileWidth - 2, TILE_HEIGHT - 2), true);
  boxed = box.rows > 0;
  if (boxed) FillBox(&source, &box, box_words);
  barrier(CLK_LOCAL_MEM_FENCE);
  taps.pitch = box.pitch;
  taps.boxed += boxed ? top * box.pitch + (taps.first.x - box.corner.x) : 0;
#endif
  const bool inside = taps.first.x >= 0 && taps.first.y >= 0 &&
                      taps.first.x + size.x <= source.layout.width &&
                      taps.first.y + size.y + RUN - 1 <= source.layout.height;
  if (InWindow(&tile, top)) {
    FOR_EACH_CHANNEL (tile, channel) {
      taps.channel = channel;
      float4 results[RUN];
      UNROLL for (int r = 0; r < RUN; ++r) results[r] = FOLD_START;
      if (boxed) {
        FoldTaps(params, weights, &taps, kInBox, results);
      } else if (BOX_WORDS == 0 && inside) {
        FoldTaps(params, weights, &taps, kInImage, results);
      } else {
        FoldTaps(params, weights, &taps, kAnywhere, results);
      }
      UNROLL for (int r = 0; r < RUN; ++r) {
        Put(&tile, top + r, channel, results[r] * params->scale + params->output_zero);
      }
    }
  }
  Flush(&tile);
}

#endif
