// RGB to NV12 or I420. A work-item takes four pixels from each of two rows.
//
// Operands: the output, which is dense; the images, whose rows are packed.
// Options: LANES; UNEVEN, for frames with an odd side or with padding; PTX.
#include "kernels/lib/params.h"

enum { kYuvQuads = 32, kYuvBits = 20 };

typedef struct {
  ImageLayout source;
  Divisor groups_across;
  Divisor groups_down;
  // For Y, U and V: the weights of three channels and then an offset, with kYuvBits of fraction.
  int weights[3][4];
  int interleaved;
  // Only UNEVEN frames need the rest, which is as in YuvFrame.
  int pitch;
  long chroma_pitch;
  long u_offset;
  long v_offset;
  long frame_bytes;
} ToYuvParams;

#ifdef __OPENCL_VERSION__
#include "kernels/lib/bytes.h"

INLINE int Weigh(int4 weights, const uint* words, int pixel) {
#define CHANNEL(c) ByteOf(words[(pixel * LANES + c) / 4], (pixel * LANES + c) % 4)
  return (weights.x * CHANNEL(0) + weights.y * CHANNEL(1) + weights.z * CHANNEL(2) + weights.w) >>
         kYuvBits;
}

// Stores as many of the word's first `count` bytes as its row has `room` for. Those from `used` on
// are padding, and 0.
INLINE void StoreInRow(uint word, int count, int used, long room, global uchar* at) {
  const uint kept = used >= 4 ? word : word & ((1U << 8 * max(used, 0)) - 1);
  StoreFirstBytes(kept, (int)min((long)count, room), at);
}

INLINE void StoreUneven(global const ToYuvParams* params, const uint* luma, uint chroma, int x,
                        int y, global uchar* frame) {
  const int left = params->source.width - x;
  UNROLL for (int i = 0; i < 2; ++i) {
    const int room = y + i < params->source.height ? params->pitch - x : 0;
    StoreInRow(luma[i], 4, left, room, frame + ((long)(y + i) * params->pitch + x));
  }
  const long pitch = params->chroma_pitch;
  const int samples = (left + 1) / 2;
  global uchar* const row = frame + y / 2 * pitch;
  if (params->interleaved) {
    StoreInRow(chroma, 4, 2 * samples, pitch - x, row + (params->u_offset + x));
    return;
  }
  const uint u = ByteOf(chroma, 0) | ByteOf(chroma, 2) << 8;
  const uint v = ByteOf(chroma, 1) | ByteOf(chroma, 3) << 8;
  StoreInRow(u, 2, samples, pitch - x / 2, row + (params->u_offset + x / 2));
  StoreInRow(v, 2, samples, pitch - x / 2, row + (params->v_offset + x / 2));
}

KERNEL(to_yuv) {
  FIND_ROW(ToYuvParams);
  const int x = 4 * (TakeDigit(&group, params->groups_across) * kYuvQuads + ITEM % kYuvQuads);
  const int y =
      2 * (TakeDigit(&group, params->groups_down) * (GROUP / kYuvQuads) + ITEM / kYuvQuads);
  const long width = params->source.width;
  const int height = params->source.height;
  if ((!UNEVEN && x >= width) || y >= height) return;

  const long column = UNEVEN ? min((long)x, width - 1) : x;
  global const uchar* const source =
      OPERAND(1) + (group * params->source.image_stride + column * LANES);
  uint words[2][4];
  UNROLL for (int i = 0; i < 2; ++i) {
    const int row = UNEVEN ? min(y + i, height - 1) : y + i;
    vstore4(LoadUnaligned(source + row * params->source.row_stride, LANES), 0, words[i]);
  }
  const int4 to_y = vload4(0, params->weights[0]);
  const int4 to_u = vload4(0, params->weights[1]);
  const int4 to_v = vload4(0, params->weights[2]);
  uint luma[2];
  UNROLL for (int i = 0; i < 2; ++i) {
    luma[i] = PackBytes(Weigh(to_y, words[i], 0), Weigh(to_y, words[i], 1),
                        Weigh(to_y, words[i], 2), Weigh(to_y, words[i], 3));
  }
  // As in OpenCV, the chroma of four pixels is that of their first.
  const uint chroma = PackBytes(Weigh(to_u, words[0], 0), Weigh(to_v, words[0], 0),
                                Weigh(to_u, words[0], 2), Weigh(to_v, words[0], 2));
  if (UNEVEN) {
    StoreUneven(params, luma, chroma, x, y, OPERAND(0) + group * params->frame_bytes);
    return;
  }
  const bool interleaved = params->interleaved;
  const long plane = width * height;
  global uchar* const frame = OPERAND(0) + group * (plane / 2 * 3);
  const int count = min((int)width - x, 4);
  UNROLL for (int i = 0; i < 2; ++i) StoreFirstBytes(luma[i], count, frame + ((y + i) * width + x));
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
