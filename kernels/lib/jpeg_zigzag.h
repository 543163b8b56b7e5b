// The order of a JPEG block's coefficients.
#pragma once

#include "kernels/lib/batch.h"

// The zigzag runs down the odd diagonals and up the even ones.
INLINE int ZigzagAt(int row, int column) {
  const int diagonal = row + column;
  const int along = diagonal % 2 == 1 ? row : column;
  if (diagonal < 8) return diagonal * (diagonal + 1) / 2 + along;
  return 64 - (15 - diagonal) * (16 - diagonal) / 2 + along - (diagonal - 7);
}
