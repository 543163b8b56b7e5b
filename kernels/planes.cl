// Splits pixels of two to four channels into planes, with a pixel program on the way. A work-item
// takes whole pixels, so the source is read once.
//
// Operands: the output, which is dense, and the source.
// Options: those of lib/pixel_program.h, without a TENSOR; SRC; DST; PLANES; PIXELS per work-item.
#include "kernels/lib/params.h"

typedef struct {
  // `a_stride` is the source's, and `b_stride` the output's.
  Axes images;
  Divisor groups_per_image;
  Divisor width;
  // Of the source, in bytes.
  long row_stride;
  int pixel_stride;
  int channel_stride;
  long plane_pixels;
} PlanesParams;

#ifdef __OPENCL_VERSION__
#include "kernels/lib/pixel_program.h"

KERNEL(planes) {
  FIND_ROW(PlanesParams);
  const int first = TakeDigit(&group, params->groups_per_image) * (GROUP * PIXELS) + ITEM;
  const long2 image = Locate(&params->images, group);
  const int count = (int)params->plane_pixels;
  global const uchar* const source = OPERAND(1) + image.x;
  float values[PLANES][PIXELS];
  UNROLL for (int i = 0; i < PIXELS; ++i) {
    uint y = min(first + i * GROUP, count - 1);
    const int x = TakeDigit(&y, params->width);
    global const uchar* const at =
        source + (y * params->row_stride + (long)x * params->pixel_stride);
    UNROLL for (int c = 0; c < PLANES; ++c) {
      values[c][i] = LoadFloat(SRC, at + c * params->channel_stride);
    }
  }
  KeepLoadsTogether();

  const Program program = PROGRAM;
  global uchar* to = OPERAND(0) + (image.y + (long)first * SIZE_OF(DST));
  UNROLL for (int c = 0; c < PLANES; ++c, to += (long)count * SIZE_OF(DST)) {
    uint channels[PIXELS];
    UNROLL for (int i = 0; i < PIXELS; ++i) channels[i] = c;
    RunProgram(program, values[c], channels, 0, 0, PIXELS);
    UNROLL for (int i = 0; i < PIXELS; ++i) {
      const uint bits = SaturatedBits(DST, values[c][i]);
      if (first + i * GROUP < count) StoreBits(SIZE_OF(DST), bits, to + i * GROUP * SIZE_OF(DST));
    }
  }
}

#endif
