// Makes a tensor of matrices into what warp.cl reads. One that is not finite, or cannot be
// inverted, becomes NaNs, which give the border value.
//
// Operands: output, matrices. Options: SRC, which may be FLOAT64 (8).
#include "kernels/lib/params.h"

// A determinant this small beside the terms that it is the sum of is rounding error.
#define SINGULAR_BELOW 1e-13f

typedef struct {
  long count;
  int rows;  // 2 or 3
  int invert;
} WarpMatricesParams;

#ifdef __OPENCL_VERSION__
#include "kernels/lib/float_pair.h"

KERNEL(warp_matrices) {
  FIND_ROW(WarpMatricesParams);
  const long index = (long)group * GROUP + ITEM;
  if (index >= params->count) return;
  const int given = 3 * params->rows;
  Pair m[9];
  bool valid = true;
  float largest = FLT_MIN;
  for (int i = 0; i < 9; ++i) {
    m[i] = i < given ? LoadPair(SRC, OPERAND(1), index * given + i) : (Pair)(i == 8, 0);
    valid &= isfinite(m[i].x);
    if (i >= 6) largest = fmax(largest, fabs(m[i].x));
  }
  // A perspective matrix has no scale of its own; this one keeps products within a float's range.
  const float scale = ldexp(1.0f, -ilogb(largest));
  for (int i = 0; i < 9; ++i) m[i] *= scale;

  Pair result[9];
  for (int i = 0; i < 9; ++i) result[i] = m[i];
  if (params->invert) {
    Pair determinant = 0;
    float terms = 0;
    for (int i = 0; i < 9; ++i) {
      const int row = i % 3;
      const int column = i / 3;
#define M(down, across) m[(row + (down)) % 3 * 3 + (column + (across)) % 3]
      const Pair plus = PairMultiply(M(1, 1), M(2, 2));
      const Pair minus = PairMultiply(M(1, 2), M(2, 1));
      result[i] = PairAdd(plus, -minus);
      if (row != 2) continue;
      determinant = PairFma(M(0, 0), result[i], determinant);
      terms += fabs(M(0, 0).x) * (fabs(plus.x) + fabs(minus.x));
    }
    valid &= fabs(determinant.x) > SINGULAR_BELOW * terms;
    for (int i = 0; i < 9; ++i) result[i] = PairDivide(result[i], determinant);
  }
  global Pair* const output = (global Pair*)OPERAND(0) + 9 * index;
  for (int i = 0; i < 9; ++i) output[i] = valid ? result[i] : (Pair)NAN;
}

#endif
