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

KERNEL(filter2d) {
  FIND_ROW(Filter2dParams);
  DECLARE_TILE(tile, &params->store);
  const Source source =
      SourceOf(OPERAND(2), tile.image, &params->source, params->border, CONSTANT(4));
  global const float* const weights = (global const float*)CONSTANT(3);
  const int width = params->kernel_width;
  const int height = params->kernel_height;
  const int top = FIRST_ROW * RUN;
  const int2 first = tile.corner + (int2)(COLUMN - width / 2, top - height / 2);

  if (InWindow(&tile, top))
    FOR_EACH_CHANNEL (tile, channel) {
      float4 sums[RUN];
      UNROLL for (int r = 0; r < RUN; ++r) sums[r] = 0;
      NO_UNROLL for (int i = 0; i < width; ++i) {
        const int x = Fold(first.x + i, source.layout.width, source.border);
        // A window that slides down the column.
        float4 taps[RUN];
#define TAP(j)                                                                          \
  (Tap(&source, x, Fold(first.y + (j), source.layout.height, source.border), channel) - \
   params->source_zero)
        UNROLL for (int r = 1; r < RUN; ++r) taps[r] = TAP(r - 1);
        NO_UNROLL for (int j = 0; j < height; ++j) {
          UNROLL for (int r = 1; r < RUN; ++r) taps[r - 1] = taps[r];
          taps[RUN - 1] = TAP(j + RUN - 1);
          const float4 weight = weights[j * width + i];
          UNROLL for (int r = 0; r < RUN; ++r) sums[r] = fma(weight, taps[r], sums[r]);
        }
      }
      UNROLL for (int r = 0; r < RUN; ++r)
          Put(&tile, top + r, channel, sums[r] * params->scale + params->output_zero);
    }
  Flush(&tile);
}

#endif
