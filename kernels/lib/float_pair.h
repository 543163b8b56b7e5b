// Numbers as the sum of two floats, good to about 46 bits. Not every GPU has doubles.
#pragma once

#include "kernels/lib/types.h"

// x is the nearest float, and y what that leaves.
typedef float2 Pair;

INLINE Pair PairOfInt(int n) {
  const float high = (float)n;
  return (Pair)(high, (float)(n - (int)high));
}

INLINE Pair ExactSum(float a, float b) {
  const float sum = a + b;
  const float b_part = sum - a;
  return (Pair)(sum, (a - (sum - b_part)) + (b - b_part));
}

INLINE Pair PairAdd(Pair a, Pair b) {
  const Pair high = ExactSum(a.x, b.x);
  return ExactSum(high.x, high.y + (a.y + b.y));
}

INLINE Pair PairMultiply(Pair a, Pair b) {
  // An fma, so that no compiler fuses this product into a sum that counts on its rounding.
  const float high = fma(a.x, b.x, 0.0f);
  return (Pair)(high, fma(a.x, b.y, fma(a.y, b.x, fma(a.x, b.x, -high))));
}

// a * b + c
INLINE Pair PairFma(Pair a, Pair b, Pair c) { return PairAdd(PairMultiply(a, b), c); }

INLINE Pair PairDivide(Pair a, Pair b) {
  const float high = a.x / b.x;
  return ExactSum(high, PairFma((Pair)(-high, 0), b, a).x / b.x);
}

#define FLOAT64 8

// `type` may be FLOAT64 too.
INLINE Pair LoadPair(int type, global const uchar* values, long index) {
  if (type != FLOAT64) return (Pair)(LoadFloat(type, values + index * SIZE_OF(type)), 0);
  const ulong bits = ((global const ulong*)values)[index];
  const int exponent = (int)(bits >> 52 & 2047) - 1023;
  if (exponent < -126) return 0;
  if (exponent > 127) return NAN;
  const ulong mantissa = (bits & ((1UL << 52) - 1)) | 1UL << 52;
  const Pair magnitude = ExactSum(ldexp((float)(mantissa >> 29), exponent - 23),
                                  ldexp((float)(mantissa & ((1UL << 29) - 1)), exponent - 52));
  return bits >> 63 ? -magnitude : magnitude;
}
