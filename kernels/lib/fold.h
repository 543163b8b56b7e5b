// How a stencil or a reduction makes one value of many. Option: FOLD.
#pragma once

#include "kernels/lib/params.h"

// The last two are for stencils alone.
typedef enum { kFoldSum, kFoldMin, kFoldMax, kFoldMedian, kFoldBilateral } FoldKind;

#define FOLD_START (FOLD == kFoldSum ? 0.0f : FOLD == kFoldMin ? INFINITY : -INFINITY)

// For floats and their vectors. Unlike fmin() and fmax(), it keeps a NaN.
#define FOLD_EXTREME(so_far, value)                                                       \
  (isnan(value) || (FOLD == kFoldMin ? (value) < (so_far) : (value) > (so_far)) ? (value) \
                                                                                : (so_far))
