// The pointwise steps that ride on a kernel's stores. They are data, so that no chain of them makes
// a new program, and each rounds as it would alone.
#pragma once

#include "kernels/lib/types.h"

#define EACH_VALUE UNROLL for (int i = 0; i < count; ++i)

// `count` is a constant, 16 at most.
INLINE void ApplyPointwise(global const uchar* table, float* values, const uint* channels,
                           int count) {
  global const PointEntry* const entries = (global const PointEntry*)table;
  // Mesa's rusticl crashes if this loop steps a pointer.
  for (int step = 0, kind = entries->kind; kind != kPointEnd; kind = entries[++step].kind) {
    global const PointEntry* const entry = entries + step;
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

// The channels of `count` elements in a row, from element `first` of a dense tensor.
INLINE void ChannelsFrom(Index first, global const ChannelIndex* index, uint* channels, int count) {
  const uint total = (uint)index->count.size;
  UNROLL for (int i = 0; i < count; ++i) channels[i] = 0;
  if (total == 1) return;
  const Index inner = (Index)index->inner.size;
  const Index n = DivideIndex(first, index->inner);
  Index left = (n + 1) * inner - first;
  uint channel = (uint)(n - DivideIndex(n, index->count) * (Index)total);
  if (left >= count) {
    UNROLL for (int i = 0; i < count; ++i) channels[i] = channel;
    return;
  }
  UNROLL for (int i = 0; i < count; ++i) {
    channels[i] = channel;
    if (--left > 0) continue;
    left = inner;
    channel = channel + 1 == total ? 0 : channel + 1;
  }
}
