// Winograd's F(TILE x TILE, 3x3): Y = A'[(G g G') . (B' d B)]A, with the product summed over the
// channels at each of SPAN x SPAN points. F(2,3) interpolates at 0, 1, -1 and infinity. F(4,3) does
// at 0, +-1/sqrt(2), +-sqrt(2) and infinity, which halves the error of the usual +-1, +-2.
//
// Transformed tiles are FLOAT32 [point][tile][channel], whatever the tensors' type.
#pragma once

#include "kernels/lib/conv.h"

// For the input and output transforms. A work-item takes LANES channels of one tile; work-items
// run over `run` such vectors, then over kTileRun tiles, then the remaining channels and tiles.
enum { kTileRun = 16 };
typedef struct {
  ImageLayout image;
  Divisor run;
  Divisor runs;
  Divisor tiles_across;
  Divisor tiles_down;
  ConvFinish finish;
  int first_tile;
  int tiles;  // Of this band.
  int channels;
  int padded_channels;  // In the transformed tiles.
  int top;
  int left;
} WinogradParams;

#ifdef __OPENCL_VERSION__

#define SPAN (TILE + 2)
#define ROOT_HALF 0.70710678118654752f
#define ROOT_TWO 1.41421356237309505f

#define JOIN_TOKENS(a, b) a##b
#define JOIN(a, b) JOIN_TOKENS(a, b)
#if LANES > 1
#define WITH_LANES(name) JOIN(name, LANES)
#else
#define WITH_LANES(name) name
#endif
typedef WITH_LANES(float) Lanes;

// Each transforms, in place, the values that lie `step` apart.

INLINE void TransformFilter(Lanes* g, int step) {
  const Lanes first = g[0], middle = g[step], last = g[2 * step];
#if TILE == 2
  g[step] = 0.5f * (first + last + middle);
  g[2 * step] = 0.5f * (first + last - middle);
#else
  const Lanes near = first + 0.5f * last, far = first + 2 * last;
  g[step] = (near + ROOT_HALF * middle) / -1.5f;
  g[2 * step] = (near - ROOT_HALF * middle) / -1.5f;
  g[3 * step] = (far + ROOT_TWO * middle) / 6;
  g[4 * step] = (far - ROOT_TWO * middle) / 6;
#endif
  g[(SPAN - 1) * step] = last;
}

INLINE void TransformInput(Lanes* d, int step) {
  const Lanes d1 = d[step], d2 = d[2 * step], d3 = d[3 * step];
#if TILE == 2
  d[0] -= d2;
  d[step] = d1 + d2;
  d[2 * step] = d2 - d1;
  d[3 * step] = d1 - d3;
#else
  const Lanes d4 = d[4 * step];
  const Lanes near_even = d4 - 2 * d2, near_odd = ROOT_HALF * (d3 - 2 * d1);
  const Lanes far_even = d4 - 0.5f * d2, far_odd = ROOT_TWO * (d3 - 0.5f * d1);
  d[0] += d4 - 2.5f * d2;
  d[step] = near_even + near_odd;
  d[2 * step] = near_even - near_odd;
  d[3 * step] = far_even + far_odd;
  d[4 * step] = far_even - far_odd;
  d[5 * step] += d1 - 2.5f * d3;
#endif
}

INLINE void TransformOutput(Lanes* m, int step) {
  const Lanes near_even = m[step] + m[2 * step], near_odd = m[step] - m[2 * step];
#if TILE == 2
  m[0] += near_even;
  m[step] = near_odd - m[3 * step];
#else
  const Lanes far_even = m[3 * step] + m[4 * step], far_odd = m[3 * step] - m[4 * step];
  m[0] += near_even + far_even;
  m[step] = ROOT_HALF * near_odd + ROOT_TWO * far_odd;
  m[2 * step] = 0.5f * near_even + 2 * far_even;
  m[3 * step] = 0.5f * ROOT_HALF * near_odd + 2 * ROOT_TWO * far_odd + m[5 * step];
#endif
}

typedef struct {
  bool exists;
  int channel;
  int y;  // The tile's corner in the output.
  int x;
  long image_offset;  // Of that image and channel, in bytes.
  long index;         // In Lanes, at the first point.
  long point_stride;
} TilePlace;

INLINE TilePlace PlaceOfItem(global const WinogradParams* params, uint item) {
  const uint within_run = TakeDigit(&item, params->run);
  uint tile = item / kTileRun;
  const int vector = TakeDigit(&tile, params->runs) * (uint)params->run.size + within_run;
  tile = tile * kTileRun + item % kTileRun;
  const int vectors = params->padded_channels / LANES;
  uint image = params->first_tile + tile;
  const int x = TakeDigit(&image, params->tiles_across) * TILE;
  const int y = TakeDigit(&image, params->tiles_down) * TILE;
  const int channel = vector * LANES;
  return (TilePlace){tile < params->tiles && vector < vectors,
                     channel,
                     y,
                     x,
                     image * params->image.image_stride + channel * params->image.channel_stride,
                     (long)tile * vectors + vector,
                     (long)params->tiles * vectors};
}

// The first `count` lanes exist. If `packed`, all do, and are contiguous and aligned.
INLINE Lanes ReadLanes(global const uchar* at, long stride, int count, bool packed) {
#if LANES > 1
  if (packed) {
    return SRC == FLOAT16 ? WITH_LANES(vloada_half)(0, (global const half*)at)
                          : *(global const Lanes*)at;
  }
#endif
  union {
    Lanes all;
    float each[LANES];
  } lanes;
  UNROLL for (int i = 0; i < LANES; ++i) lanes.each[i] =
      i < count ? ReadElement(at + i * stride) : 0;
  return lanes.all;
}

INLINE float LaneOf(Lanes values, int lane) {
  const union {
    Lanes all;
    float each[LANES];
  } lanes = {values};
  return lanes.each[lane];
}

INLINE void WriteLanes(Lanes values, global uchar* at, long stride, int count, bool packed) {
#if LANES > 1
  if (packed) {
    if (SRC == FLOAT16) {
      JOIN(WITH_LANES(vstorea_half), _rte)(values, 0, (global half*)at);
    } else {
      *(global Lanes*)at = values;
    }
    return;
  }
#endif
  UNROLL for (int i = 0; i < LANES; ++i) {
    if (i < count) WriteElement(LaneOf(values, i), at + i * stride);
  }
}

#endif
