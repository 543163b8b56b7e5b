// The pixel program's steps on a pixel's first three channels. A fourth, alpha, stays as it is.
#pragma once

#include "kernels/lib/types.h"

// `factor` of the way from `base` to `value`. Bytes, whose white is 255, lose their fraction, as in
// Pillow. A float keeps a NaN.
INLINE float Enhance(float base, float value, float factor, float white) {
  const float mixed = base + factor * (value - base);
  const float held = mixed < 0 ? 0 : mixed > white ? white : mixed;
  return white > 1 ? floor(held) : held;
}

INLINE void PickChannels(float4 order, float* pixel) {
  const float4 in = vload4(0, pixel);
  const float4 low = select(in.xxxx, in.yyyy, order == 1);
  const float4 high = select(in.zzzz, in.wwww, order == 3);
  vstore4(select(low, high, order >= 2), 0, pixel);
}

// `numbers` are the weights of grey, and then the factor.
INLINE void ScaleSaturation(float4 numbers, float white, float* pixel) {
  float grey = fma(numbers.z, pixel[2], fma(numbers.y, pixel[1], numbers.x * pixel[0]));
  if (white > 1) grey = floor(grey + 0.5f);
  UNROLL for (int i = 0; i < 3; ++i) pixel[i] = Enhance(grey, pixel[i], numbers.w, white);
}

typedef struct {
  float value;
  float chroma;
  // The hue in sixths of a turn, from -1 to 5, times the chroma.
  float sixths;
} Hexcone;

INLINE Hexcone HexconeOf(const float* pixel) {
  const float r = pixel[0];
  const float g = pixel[1];
  const float b = pixel[2];
  const float value = fmax(r, fmax(g, b));
  const float chroma = value - fmin(r, fmin(g, b));
  const float not_red = g == value ? fma(2.0f, chroma, b - r) : fma(4.0f, chroma, r - g);
  return (Hexcone){value, chroma, r == value ? g - b : not_red};
}

// How far channel `i` lies below the value, from 0 to `sixth`, which is a sixth of the hue's turn.
INLINE float DepthOf(int i, float hue, float sixth) {
  const float depth =
      i == 0 ? 2 * sixth - fabs(hue - 3 * sixth) : fabs(hue - 2 * i * sixth) - sixth;
  return fmin(fmax(depth, 0.0f), sixth);
}

// Pillow's way to HSV in bytes and back, without its doubles. Each quotient is first guessed, and
// then rounded down by its exact remainder. `least_remainders` is above 0 for the hues that Pillow
// misses by one when they are whole numbers.
INLINE void TurnHueOfBytes(float shift, global const float* least_remainders, float* pixel) {
  const Hexcone cone = HexconeOf(pixel);
  const float turn = 42.5f * (cone.sixths < 0 ? fma(6.0f, cone.chroma, cone.sixths) : cone.sixths);
  const float guess = fma(turn, native_recip(fmax(cone.chroma, 1.0f)), ROUNDER);
  float hue = guess - ROUNDER;
  hue += fma(-cone.chroma, hue, turn) < least_remainders[as_uint(guess) & 255] ? shift - 1 : shift;
  if (hue >= 256) hue -= 256;

  const float full = 255 * cone.chroma;
  float saturation = fma(full, native_recip(fmax(cone.value, 1.0f)), ROUNDER) - ROUNDER;
  if (fma(-cone.value, saturation, full) < 0) saturation -= 1;

  const float range = cone.value * saturation;
  UNROLL for (int i = 0; i < 3; ++i) {
    const float below = range * DepthOf(i, hue, 42.5f);
    pixel[i] = fma(below, -2.0f / (255 * 85), cone.value + ROUNDER) - ROUNDER;
  }
}

// As OpenCV, which multiplies by reciprocals of 12 bits.
INLINE void ToHsvOfBytes(int turn, float* pixel) {
  const Hexcone cone = HexconeOf(pixel);
  const int value = max((int)cone.value, 1);
  const int chroma = (int)cone.chroma;
  const int per_value = (2 * (255 << 12) + value) / (2 * value);
  const int per_sixth = (2 * (turn << 12) + 6 * chroma) / (12 * max(chroma, 1));
  const int hue = ((int)cone.sixths * per_sixth + 2048) >> 12;
  pixel[0] = (float)(hue < 0 ? hue + turn : hue);
  pixel[1] = (float)((chroma * per_value + 2048) >> 12);
  pixel[2] = cone.value;
}

INLINE void ToHsv(float turn, float* pixel) {
  const Hexcone cone = HexconeOf(pixel);
  const float hue = cone.sixths * (turn / 6) / (cone.chroma + FLT_EPSILON);
  pixel[0] = hue < 0 ? hue + turn : hue;
  pixel[1] = cone.chroma / (fabs(cone.value) + FLT_EPSILON);
  pixel[2] = cone.value;
}

INLINE void FromHsv(float sixths_per_unit, float* pixel) {
  float hue = pixel[0] * sixths_per_unit;
  hue -= 6 * floor(hue * (1.0f / 6));
  const float saturation = pixel[1];
  const float value = pixel[2];
  UNROLL for (int i = 0; i < 3; ++i) pixel[i] = value * (1 - saturation * DepthOf(i, hue, 1));
}
