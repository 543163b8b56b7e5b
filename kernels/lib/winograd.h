// Winograd's F(TILE x TILE, 3x3): Y = A'[(G g G') . (B' d B)]A, with the product summed over the
// channels at each of SPAN x SPAN points. F(2,3) interpolates at 0, 1, -1 and infinity. F(4,3) does
// at 0, +-1/sqrt(2), +-sqrt(2) and infinity, which halves the error of the usual +-1, +-2.
//
// Options: TILE; LANES, the channels transformed at once.
#pragma once

#include "kernels/lib/conv.h"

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

#if LANES == 1
// Reads the nine weights of one input and one output channel, and transforms them.
INLINE void ReadFilter(global const uchar* from, ImageLayout layout, bool exists, float* points) {
  UNROLL for (int y = 0; y < 3; ++y) {
    UNROLL for (int x = 0; x < 3; ++x) {
      points[y * SPAN + x] =
          exists ? ReadElement(from + y * layout.row_stride + x * layout.column_stride) : 0;
    }
    TransformFilter(points + y * SPAN, 1);
  }
  UNROLL for (int x = 0; x < SPAN; ++x) TransformFilter(points + x, SPAN);
}
#endif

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
