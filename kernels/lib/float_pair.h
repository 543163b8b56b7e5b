// Numbers as the sum of two floats, good to about 46 bits. Not every GPU has doubles.
#pragma once

#include "kernels/lib/batch.h"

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
