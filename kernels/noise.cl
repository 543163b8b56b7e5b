// Adds normal noise that depends only on the seed and on each element's place in the whole output.
//
// Operands: the output, the images. Options: those of lib/image.h.
#include "kernels/lib/params.h"

typedef struct {
  ImageStore store;
  ImageLayout source;
  ulong seed;
  float mean;
  float stddev;
} NoiseParams;

#ifdef __OPENCL_VERSION__
#include "kernels/lib/image.h"

// Philox4x32-10, by Salmon and others (2011).
INLINE uint4 Philox(uint a, uint b, uint c, uint d, ulong seed) {
  UNROLL for (uint round = 0; round < 10; ++round) {
    const ulong first = (ulong)a * 0xD2511F53U;
    const ulong second = (ulong)c * 0xCD9E8D57U;
    a = (uint)(second >> 32) ^ b ^ ((uint)seed + round * 0x9E3779B9U);
    b = (uint)second;
    c = (uint)(first >> 32) ^ d ^ ((uint)(seed >> 32) + round * 0xBB67AE85U);
    d = (uint)first;
  }
  return (uint4)(a, b, c, d);
}

// By Box and Muller's transform.
INLINE float2 TwoNormals(uint2 bits) {
  const float radius = sqrt(-2 * log(((float)bits.x + 0.5f) * 0x1p-32f));
  const float half_turns = (float)(bits.y >> 8) * 0x1p-23f;
  return radius * (float2)(cospi(half_turns), sinpi(half_turns));
}

KERNEL(noise) {
  FIND_ROW(NoiseParams);
  DECLARE_TILE(tile, &params->store);
  const ImageLayout layout = LoadLayout(&params->source);
  const ulong seed = params->seed;
  const float mean = params->mean;
  const float stddev = params->stddev;
  const int x = tile.corner.x + COLUMN;
  global const uchar* const column =
      OPERAND(1) + (tile.image * layout.image_stride + x * layout.column_stride);
  FOR_EACH_PIXEL (tile, row) {
    const int y = tile.corner.y + row;
    FOR_EACH_CHANNEL (tile, channel) {
      const float4 pixel =
          LoadLanes(OWN, column + (y * layout.row_stride + channel * layout.channel_stride),
                    layout.channel_stride, LANES);
      // Users' stored seeds depend on this counter. Each block serves four channels.
      const uint4 bits = Philox(x, y, tile.image, (uint)(channel / 4), seed);
      const float2 low = TwoNormals((channel & 2) == 0 ? bits.lo : bits.hi);
      const float2 high = LANES > 2 ? TwoNormals(bits.hi) : (float2)0;
      const float4 normal = (float4)((channel & 1) == 0 ? low.x : low.y, low.y, high);
      Put(&tile, row, channel, pixel + fma((float4)stddev, normal, (float4)mean));
    }
  }
  Flush(&tile);
}

#endif
