// Correlates each channel with one kernel. A work-item takes a run of rows, so that each source
// pixel it loads serves all of them.
//
// Operands: those of lib/image.h, then the images, the kernel and the border value.
// Options: those of lib/sample.h.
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
#include "kernels/lib/sample.h"

#define RUN (TILE_HEIGHT / ROW_STEP)

// `inside` is a constant: whether every tap is known to lie in the image.
INLINE void Correlate(global const Filter2dParams* params, global const float* weights,
                      const Source* source, int2 first, long channel, bool inside, float4* sums) {
  const int width = params->kernel_width;
  const int height = params->kernel_height;
  NO_UNROLL for (int i = 0; i < width; ++i) {
    const int x = inside ? first.x + i : Fold(first.x + i, source->layout.width, source->border);
#define TAP(j)                                                                                   \
  ((inside                                                                                       \
        ? PixelAt(source, x, first.y + (j), channel)                                             \
        : Tap(source, x, Fold(first.y + (j), source->layout.height, source->border), channel)) - \
   params->source_zero)
    // A window that slides down the column.
    float4 taps[RUN];
    UNROLL for (int r = 1; r < RUN; ++r) taps[r] = TAP(r - 1);
    NO_UNROLL for (int j = 0; j < height; ++j) {
      UNROLL for (int r = 1; r < RUN; ++r) taps[r - 1] = taps[r];
      taps[RUN - 1] = TAP(j + RUN - 1);
      const float4 weight = weights[j * width + i];
      UNROLL for (int r = 0; r < RUN; ++r) sums[r] = fma(weight, taps[r], sums[r]);
    }
  }
}

KERNEL(filter2d) {
  FIND_ROW(Filter2dParams);
  DECLARE_TILE(tile, &params->store);
  const Source source =
      SourceOf(OPERAND(2), tile.image, &params->source, params->border, CONSTANT(4));
  global const float* const weights = (global const float*)CONSTANT(3);
  const int2 size = (int2)(params->kernel_width, params->kernel_height);
  const int top = FIRST_ROW * RUN;
  const int2 first = tile.corner + (int2)(COLUMN, top) - size / 2;
  const bool inside = first.x >= 0 && first.y >= 0 && first.x + size.x <= source.layout.width &&
                      first.y + size.y + RUN - 1 <= source.layout.height;
  if (InWindow(&tile, top)) {
    FOR_EACH_CHANNEL (tile, channel) {
      float4 sums[RUN];
      UNROLL for (int r = 0; r < RUN; ++r) sums[r] = 0;
      if (inside) {
        Correlate(params, weights, &source, first, channel, true, sums);
      } else {
        Correlate(params, weights, &source, first, channel, false, sums);
      }
      UNROLL for (int r = 0; r < RUN; ++r) {
        Put(&tile, top + r, channel, sums[r] * params->scale + params->output_zero);
      }
    }
  }
  Flush(&tile);
}

#endif
