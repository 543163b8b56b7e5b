// What Decode does to a decoder's pixels: a colour profile's curves and matrix, then flattening,
// then the order of channels or their luma. A work-item takes four pixels.
//
// Operands: the output and the pixels, both dense and aligned; the curves, if there is a profile.
// Options: SRC and DST, each UINT8 or UINT16; LANES, 3 or 4; DST_LANES.
#include "kernels/lib/params.h"

// The curves are floats: for each of red, green and blue, the light at `curve_entries` evenly
// spaced levels. Then come the sRGB levels, from 0 to 1, at kSrgbSteps + 1 square roots of light.
enum { kSrgbSteps = 1024 };

typedef struct {
  long pixels;
  // From that light to sRGB's: rows of three weights and an offset.
  float matrix[3][4];
  // 0 without a profile, and then SRC is DST. Otherwise 256 for a SRC of UINT8.
  int curve_entries;
  int flatten;
  uint background[3];
  int blue_first;
} DecodedColorsParams;

#ifdef __OPENCL_VERSION__
#include "kernels/lib/bytes.h"
#include "kernels/lib/types.h"

// The bytes of one pixel, and so the words of four.
#define IN_BYTES (LANES * SIZE_OF(SRC))
#define OUT_BYTES (DST_LANES * SIZE_OF(DST))
#define FULL (DST == UINT8 ? 255U : 65535U)

// `place` is from 0 to `steps`.
INLINE float Interpolate(global const float* table, int steps, float place) {
  const int below = min((int)place, steps - 1);
  return fma(table[below + 1] - table[below], place - (float)below, table[below]);
}

INLINE float LightOf(global const float* curve, int entries, uint level) {
  if (SRC == UINT8) return curve[level];
  return Interpolate(curve, entries - 1, (float)(level * (entries - 1)) * (1.0f / 65535));
}

INLINE uint SrgbLevel(global const float* levels, global const float* row, float4 light) {
  const float mixed = fma(row[0], light.x, fma(row[1], light.y, fma(row[2], light.z, row[3])));
  const float root = sqrt(fmin(fmax(mixed, 0.0f), 1.0f));
  return (uint)fma(Interpolate(levels, kSrgbSteps, root * kSrgbSteps), (float)FULL, 0.5f);
}

INLINE uint4 ToSrgb(global const DecodedColorsParams* params, global const float* curves,
                    uint4 pixel) {
  const int entries = params->curve_entries;
  const float4 light =
      (float4)(LightOf(curves, entries, pixel.x), LightOf(curves + entries, entries, pixel.y),
               LightOf(curves + 2 * entries, entries, pixel.z), 0);
  global const float* const levels = curves + 3 * entries;
  return (uint4)(SrgbLevel(levels, params->matrix[0], light),
                 SrgbLevel(levels, params->matrix[1], light),
                 SrgbLevel(levels, params->matrix[2], light),
                 SRC == DST ? pixel.w : (pixel.w + 128) / 257);
}

INLINE uint Over(uint color, uint alpha, uint background) {
  return (color * alpha + background * (FULL - alpha) + FULL / 2) / FULL;
}

// As in server/codec/canvas.cc.
INLINE uint LumaOf(uint4 pixel) {
  return DST == UINT8 ? (19595 * pixel.x + 38470 * pixel.y + 7471 * pixel.z + 0x8000) >> 16
                      : (299 * pixel.x + 587 * pixel.y + 114 * pixel.z + 500) / 1000;
}

INLINE uint SampleAt(const uint* words, int index) {
  const int byte = index * SIZE_OF(SRC);
  return LowBytes(words[byte / 4] >> byte % 4 * 8, SIZE_OF(SRC));
}

INLINE void PutSample(uint sample, int index, uint* words) {
  const int byte = index * SIZE_OF(DST);
  words[byte / 4] |= sample << byte % 4 * 8;
}

KERNEL(decoded_colors) {
  FIND_ROW(DecodedColorsParams);
  const long first = 4 * ((long)group * GROUP + ITEM);
  const long left = params->pixels - first;
  if (left <= 0) return;

  global const uchar* const source = OPERAND(1) + first * IN_BYTES;
  uint loaded[IN_BYTES];
  UNROLL for (int i = 0; i < IN_BYTES; i += LANES == 4 ? 4 : 1) {
    if (LANES == 4) vstore4(((global const uint4*)source)[i / 4], 0, loaded + i);
    if (LANES == 3) loaded[i] = ((global const uint*)source)[i];
  }
  uint results[OUT_BYTES] = {0};
  UNROLL for (int i = 0; i < 4; ++i) {
    uint4 pixel = (uint4)(SampleAt(loaded, i * LANES), SampleAt(loaded, i * LANES + 1),
                          SampleAt(loaded, i * LANES + 2), SampleAt(loaded, i * LANES + LANES - 1));
    if (params->curve_entries > 0) pixel = ToSrgb(params, (global const float*)CONSTANT(2), pixel);
    if (LANES == 4 && params->flatten) {
      pixel = (uint4)(Over(pixel.x, pixel.w, params->background[0]),
                      Over(pixel.y, pixel.w, params->background[1]),
                      Over(pixel.z, pixel.w, params->background[2]), FULL);
    }
    if (params->blue_first) pixel = pixel.zyxw;
    PutSample(DST_LANES == 1 ? LumaOf(pixel) : pixel.x, i * DST_LANES, results);
    if (DST_LANES > 1) PutSample(pixel.y, i * DST_LANES + 1, results);
    if (DST_LANES > 2) PutSample(pixel.z, i * DST_LANES + 2, results);
    if (DST_LANES > 3) PutSample(pixel.w, i * DST_LANES + 3, results);
  }

  global uchar* const output = OPERAND(0) + first * OUT_BYTES;
  if (left < 4) {
    UNROLL for (int i = 0; i < OUT_BYTES; ++i) {
      StorePart(results[i], 0, (int)left * OUT_BYTES - 4 * i, output + 4 * i);
    }
    return;
  }
  UNROLL for (int i = 0; i < OUT_BYTES; i += DST_LANES == 4 ? 4 : 1) {
    if (DST_LANES == 4) ((global uint4*)output)[i / 4] = vload4(0, results + i);
    if (DST_LANES < 4) ((global uint*)output)[i] = results[i];
  }
}

#endif
