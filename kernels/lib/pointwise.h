// The pointwise steps that ride on a kernel's stores. They are data, so that no chain of them makes
// a new program, and each rounds as it would alone.
#pragma once

#include "kernels/lib/types.h"

#define EACH_VALUE UNROLL for (int i = 0; i < count; ++i)

// `count` is a constant, 16 at most.
INLINE void ApplyPointwise(global const uchar* table, float* values, const uint* channels,
                           int count) {
  global const PointEntry* entry = (global const PointEntry*)table;
  for (int kind = entry->kind; kind != kPointEnd; kind = (++entry)->kind) {
    float given[16];
    if (entry->values_at == 0) {
      EACH_VALUE given[i] = entry->value;
    } else {
      global const float* by_channel = (global const float*)table + entry->values_at;
      EACH_VALUE given[i] = by_channel[channels[i]];
    }
    if (kind == kPointMultiply) {
      EACH_VALUE values[i] *= given[i];
    } else if (kind == kPointSubtract) {
      EACH_VALUE values[i] -= given[i];
    } else if (kind == kPointDivide) {
      EACH_VALUE values[i] /= given[i];
    } else if (kind == kPointAdd) {
      EACH_VALUE values[i] += given[i];
    } else if (kind == kPointRound) {
      EACH_VALUE {
        const float whole = isnan(values[i]) ? 0.0f : rint(values[i]);
        values[i] = fmin(fmax(whole + given[i], entry->lowest), entry->highest);
      }
    } else if (kind == kPointHalf) {
      EACH_VALUE values[i] = RoundTo(FLOAT16, values[i]);
    } else {
      EACH_VALUE values[i] = fabs(values[i]);
    }
  }
}

#undef EACH_VALUE

INLINE uint ChannelOf(Index element, global const ChannelIndex* index) {
  const Index n = DivideIndex(element, index->inner);
  return (uint)(n - DivideIndex(n, index->count) * (Index)index->count.size);
}
