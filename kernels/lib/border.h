// What lies beyond an image's edges.
#pragma once

#include "kernels/lib/batch.h"

// The pixel that index `i` reads, or -1 for the border value.
INLINE int Fold(int i, int size, int border) {
  if ((uint)i < (uint)size) return i;
  if (border == kBorderConstant) return -1;
  if (border == kBorderReplicate || size == 1) return clamp(i, 0, size - 1);
  const int mirror = border == kBorderReflect ? 2 * size - 1 : 2 * size - 2;
  const int period = border == kBorderPeriodic  ? size
                     : border == kBorderReflect ? 2 * size
                                                : mirror;
  i %= period;
  if (i < 0) i += period;
  return i < size ? i : mirror - i;
}
