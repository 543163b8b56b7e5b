// A resampling table for one axis, made on the host: for each of `count` output indices a TapSpan,
// and then the weights. Weights come in fours, so that neighbouring work-items load them side by
// side.
#pragma once

#include "kernels/lib/params.h"

typedef struct {
  int first;  // The first source index.
  int count;  // 0 where the output is filled instead.
} TapSpan;

// Pillow's fixed-point weights have this many bits after the point.
enum { kWeightBits = 22 };

// In words from the table's start.
#define WEIGHT_AT(count, index, tap) \
  (((count) + 1L) / 2 * 4 + ((tap) / 4 * (long)(count) + (index)) * 4 + (tap) % 4)
