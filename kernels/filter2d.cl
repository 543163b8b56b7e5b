// Correlates each channel with one kernel. A work-item takes a run of rows, so that each source
// pixel it loads serves all of them.
//
// Operands: those of lib/image.h, then the images, the kernel and the border value.
// Options: those of lib/source_box.h.
#include "kernels/lib/params.h"

typedef struct {
  ImageStore store;
  ImageLayout source;
  int border;
  int kernel_width;
  int kernel_height;
  // The result is sum(weight * (tap - source_zero)) * scale + output_zero.
  float source_zero;
  float scale;
  float output_zero;
} Filter2dParams;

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

// `place` is a constant.
INLINE void Correlate(global const Filter2dParams* params, global const float* weights,
                      const Taps* taps, TapPlace place, float4* sums) {
  const int width = params->kernel_width;
  const int height = params->kernel_height;
  const float zero = params->source_zero;
  NO_UNROLL for (int i = 0; i < width; ++i) {
    // A window that slides down the column.
    float4 window[RUN];
    UNROLL for (int r = 1; r < RUN; ++r) window[r] = TapAt(taps, place, i, r - 1) - zero;
    NO_UNROLL for (int j = 0; j < height; ++j) {
      UNROLL for (int r = 1; r < RUN; ++r) window[r - 1] = window[r];
      window[RUN - 1] = TapAt(taps, place, i, j + RUN - 1) - zero;
      const float4 weight = weights[j * width + i];
      UNROLL for (int r = 0; r < RUN; ++r) sums[r] = fma(weight, window[r], sums[r]);
    }
  }
}

KERNEL(filter2d) {
  local uint4 box_words[BOX_WORDS > 0 ? BOX_WORDS / 4 : 1];
  FIND_ROW(Filter2dParams);
  DECLARE_TILE(tile, &params->store);
  const Source source =
      SourceOf(OPERAND(2), tile.image, &params->source, params->border, CONSTANT(4));
  global const float* const weights = (global const float*)CONSTANT(3);
  const int2 size = (int2)(params->kernel_width, params->kernel_height);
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
      float4 sums[RUN];
      UNROLL for (int r = 0; r < RUN; ++r) sums[r] = 0;
      if (boxed) {
        Correlate(params, weights, &taps, kInBox, sums);
      } else if (BOX_WORDS == 0 && inside) {
        Correlate(params, weights, &taps, kInImage, sums);
      } else {
        Correlate(params, weights, &taps, kAnywhere, sums);
      }
      UNROLL for (int r = 0; r < RUN; ++r) {
        Put(&tile, top + r, channel, sums[r] * params->scale + params->output_zero);
      }
    }
  }
  Flush(&tile);
}

#endif
