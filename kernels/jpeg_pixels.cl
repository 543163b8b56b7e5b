// JPEG, last launch: upsamples chroma and converts colours as libjpeg does, and turns the image
// upright. A work-item makes four pixels that follow each other in memory, so it stores whole
// words.
//
// Operands: the image, the planes of samples.
#include "kernels/lib/params.h"

typedef enum { kJpegGrey, kJpegYCbCr, kJpegRgb } JpegSpace;

typedef struct {
  // The work-items along one stored row.
  Divisor lanes;
  // The window of the upright image.
  int width;
  int height;
  int left;
  int top;
  int stored_width;
  int stored_height;
  // From there to the stored one: swap x and y, then mirror either.
  int sideways;
  int mirror_x;
  int mirror_y;
  int space;
  uint luma_stride;
  uint chroma_stride;
  uint chroma_start[2];
  // Each 0 or 1: whether chroma has half the samples, and whether they are interpolated.
  int halved_x;
  int halved_y;
  int smooth_x;
  int smooth_y;
  int channels;
  int blue_first;
  int sixteen_bits;
} JpegPixelsParams;

#ifdef __OPENCL_VERSION__
#include "kernels/lib/batch.h"

// The nearest chroma sample to pixel `at` of `size`, and the second nearest.
INLINE int2 Neighbours(int at, int size, int halved, int smooth) {
  const int nearest = at >> halved;
  return (int2)(nearest, clamp(nearest + ((at & 1) * 2 - 1) * smooth, 0, (size - 1) >> halved));
}

INLINE int Upsample(global const uchar* plane, uint stride, int2 columns, int2 rows, int bias) {
  global const uchar* const close = plane + rows.x * stride;
  global const uchar* const distant = plane + rows.y * stride;
  return (9 * close[columns.x] + 3 * (close[columns.y] + distant[columns.x]) + distant[columns.y] +
          bias) >>
         4;
}

INLINE int3 RgbAt(global const JpegPixelsParams* params, global const uchar* planes, int2 upright) {
  const int2 size = (int2)(params->stored_width, params->stored_height);
  int2 at = upright + (int2)(params->left, params->top);
  if (params->sideways) at = at.yx;
  if (params->mirror_x) at.x = size.x - 1 - at.x;
  if (params->mirror_y) at.y = size.y - 1 - at.y;
  const int luma = planes[at.y * params->luma_stride + at.x];
  if (params->space == kJpegGrey) return (int3)luma;

  const int2 columns = Neighbours(at.x, size.x, params->halved_x, params->smooth_x);
  const int2 rows = Neighbours(at.y, size.y, params->halved_y, params->smooth_y);
  // libjpeg rounds even and odd columns differently.
  const int bias = params->halved_y ? 8 - (at.x & 1) : 4 + 4 * (at.x & 1);
  const uint stride = params->chroma_stride;
  const int second = Upsample(planes + params->chroma_start[0], stride, columns, rows, bias);
  const int third = Upsample(planes + params->chroma_start[1], stride, columns, rows, bias);
  if (params->space == kJpegRgb) return (int3)(luma, second, third);
  const int cb = second - 128;
  const int cr = third - 128;
  return (int3)(clamp(luma + ((91881 * cr + 0x8000) >> 16), 0, 255),
                clamp(luma + ((0x8000 - 22554 * cb - 46802 * cr) >> 16), 0, 255),
                clamp(luma + ((116130 * cb + 0x8000) >> 16), 0, 255));
}

// The same weights as server/codec/canvas.cc.
INLINE uint Grey(int3 rgb, bool sixteen_bits) {
  if (sixteen_bits) return (uint)(257 * (299 * rgb.x + 587 * rgb.y + 114 * rgb.z) + 500) / 1000;
  return (uint)(19595 * rgb.x + 38470 * rgb.y + 7471 * rgb.z + 0x8000) >> 16;
}

KERNEL(jpeg_pixels) {
  FIND_ROW(JpegPixelsParams);
  const int width = params->width;
  const int height = params->height;
  const int channels = params->channels;
  const bool sixteen_bits = params->sixteen_bits != 0;
  // Neighbouring work-items read along a stored row, whichever way that runs in the output.
  uint line = group * GROUP + ITEM;
  const uint lane = TakeDigit(&line, params->lanes);
  const int y = (int)(params->sideways ? lane : line);
  if (y >= height) return;
  // A row takes the fours that start in it.
  const int first = ((y * width + 3) & ~3) + 4 * (int)(params->sideways ? line : lane);
  int2 at = (int2)(first - y * width, y);
  if (at.x >= width) return;

  global const uchar* const planes = OPERAND(1);
  // A byte for each channel, or the grey value.
  uint pixels[4];
  UNROLL for (int i = 0; i < 4; ++i) {
    int3 rgb = RgbAt(params, planes, at);
    if (params->blue_first) rgb = rgb.zyx;
    pixels[i] = channels == 1 ? Grey(rgb, sixteen_bits)
                              : (uint)(rgb.x | rgb.y << 8 | rgb.z << 16) | 0xff000000U;
    if (++at.x == width) at = (int2)(0, min(at.y + 1, height - 1));
  }

  const int count = min(4, width * height - first);
  global uchar* const to = OPERAND(0) + (ulong)first * (sixteen_bits ? 2 * channels : channels);
  if (sixteen_bits || count < 4) {
    UNROLL for (int i = 0; i < 4; ++i) {
      for (int c = 0; i < count && c < channels; ++c) {
        const uint byte = pixels[i] >> 8 * c & 255;
        if (sixteen_bits) {
          ((global ushort*)to)[i * channels + c] = (ushort)(channels == 1 ? pixels[i] : byte * 257);
        } else {
          to[i * channels + c] = (uchar)byte;
        }
      }
    }
  } else if (channels == 3) {
    global uint* const words = (global uint*)to;
    words[0] = (pixels[0] & 0xffffff) | pixels[1] << 24;
    words[1] = (pixels[1] >> 8 & 0xffff) | pixels[2] << 16;
    words[2] = (pixels[2] >> 16 & 0xff) | pixels[3] << 8;
  } else if (channels == 4) {
    *(global uint4*)to = (uint4)(pixels[0], pixels[1], pixels[2], pixels[3]);
  } else {
    *(global uint*)to = pixels[0] | pixels[1] << 8 | pixels[2] << 16 | pixels[3] << 24;
  }
}

#endif
