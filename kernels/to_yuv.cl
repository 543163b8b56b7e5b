// RGB to NV12 or I420. A work-item takes four pixels from each of two rows.
//
// Operands: the output, which is dense; the images, whose rows are packed. Options: LANES; PTX.
#include "kernels/lib/params.h"

enum { kYuvQuads = 32, kYuvBits = 20 };

typedef struct {
  ImageLayout source;
  Divisor groups_across;
  Divisor groups_down;
  // For Y, U and V: the weights of three channels and then an offset, with kYuvBits of fraction.
  int weights[3][4];
  int interleaved;
  int unused;
} ToYuvParams;

#ifdef __OPENCL_VERSION__
#include "kernels/lib/bytes.h"

INLINE int Weigh(int4 weights, const uint* words, int pixel) {
#define CHANNEL(c) ByteOf(words[(pixel * LANES + c) / 4], (pixel * LANES + c) % 4)
  return (weights.x * CHANNEL(0) + weights.y * CHANNEL(1) + weights.z * CHANNEL(2) + weights.w) >>
         kYuvBits;
}

KERNEL(to_yuv) {
  FIND_ROW(ToYuvParams);
  const int x = 4 * (TakeDigit(&group, params->groups_across) * kYuvQuads + ITEM % kYuvQuads);
  const int y =
      2 * (TakeDigit(&group, params->groups_down) * (GROUP / kYuvQuads) + ITEM / kYuvQuads);
  const long width = params->source.width;
  const int height = params->source.height;
  if (x >= width || y >= height) return;

  global const uchar* const source =
      OPERAND(1) + (group * params->source.image_stride + (long)x * LANES);
  uint words[2][4];
  UNROLL for (int i = 0; i < 2; ++i) {
    vstore4(LoadUnaligned(source + (y + i) * params->source.row_stride, LANES), 0, words[i]);
  }
  const int4 to_y = vload4(0, params->weights[0]);
  const int4 to_u = vload4(0, params->weights[1]);
  const int4 to_v = vload4(0, params->weights[2]);
  const bool interleaved = params->interleaved;
  const long plane = width * height;
  global uchar* const frame = OPERAND(0) + group * (plane / 2 * 3);
  const int count = min((int)width - x, 4);
  UNROLL for (int i = 0; i < 2; ++i) {
    StoreFirstBytes(PackBytes(Weigh(to_y, words[i], 0), Weigh(to_y, words[i], 1),
                              Weigh(to_y, words[i], 2), Weigh(to_y, words[i], 3)),
                    count, frame + ((y + i) * width + x));
  }
  // As in OpenCV, the chroma of four pixels is that of their first.
  const uint chroma = PackBytes(Weigh(to_u, words[0], 0), Weigh(to_v, words[0], 0),
                                Weigh(to_u, words[0], 2), Weigh(to_v, words[0], 2));
  const long sample = y / 2 * width + x;
  if (interleaved) {
    StoreFirstBytes(chroma, count, frame + (plane + sample));
    return;
  }
  UNROLL for (int i = 0; i < 4; ++i) {
    if (i < count)
      frame[plane + i % 2 * (plane / 4) + sample / 2 + i / 2] = (uchar)ByteOf(chroma, i);
  }
}

#endif
