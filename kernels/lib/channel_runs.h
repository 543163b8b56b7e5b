// For kernels on feature maps, whose work-items each take a run of V channels of one pixel.
//
// Operands: output, source. Options: those of lib/pixel_program.h; SRC; DST; WIDE; V; PACKED, if
// every run is 16 aligned bytes in both.
#pragma once

#include "kernels/lib/params.h"

enum { kChannelRunsGroup = 128 };

typedef struct {
  ImageLayout output;
  // Work-items run over these three, and then the images.
  Divisor runs;
  Divisor width;
  Divisor height;
  long items;
  long channels;
} ChannelRuns;

#ifdef __OPENCL_VERSION__
#include "kernels/lib/pixel_program.h"

typedef struct {
  Index image;
  int y;
  int x;
  int channel;
  int count;  // Of the channels that exist; 0 for a work-item past the last.
} Run;

INLINE Run RunOf(global const ChannelRuns* all, uint group) {
  const Index item = (Index)group * GROUP + ITEM;
  const Index pixel = DivideIndex(item, all->runs);
  const Index row = DivideIndex(pixel, all->width);
  const Index image = DivideIndex(row, all->height);
  const int channel = (int)(item - pixel * (Index)all->runs.size) * V;
  return (Run){image, (int)(row - image * (Index)all->height.size),
               (int)(pixel - row * (Index)all->width.size), channel,
               item < (Index)all->items ? min((int)all->channels - channel, V) : 0};
}

INLINE void LoadRun(global const uchar* at, long channel_stride, int count, float* values) {
#if PACKED
  uint words[4];
  vstore4(*(global const uint4*)at, 0, words);
  UNROLL for (int i = 0; i < V; ++i) {
    const int byte = i * SIZE_OF(SRC);
    values[i] = FloatOfBits(SRC, LowBytes(words[byte / 4] >> 8 * (byte % 4), SIZE_OF(SRC)));
  }
#else
  UNROLL for (int i = 0; i < V; ++i) {
    values[i] = LoadFloat(SRC, at + min(i, count - 1) * channel_stride);
  }
#endif
}

// Runs the program first.
INLINE void StoreRun(global const ChannelRuns* all, Run run, float* values, Program program,
                     global uchar* output) {
  const long stride = PACKED ? SIZE_OF(DST) : all->output.channel_stride;
  global uchar* const at = output + run.image * all->output.image_stride +
                           run.y * all->output.row_stride + run.x * all->output.column_stride +
                           run.channel * stride;
  uint channels[V];
  UNROLL for (int i = 0; i < V; ++i) channels[i] = run.channel + i;
  RunProgram(program, values, channels, at, stride, V);
#if PACKED
  uint words[4] = {0};
  UNROLL for (int i = 0; i < V; ++i) {
    const int byte = i * SIZE_OF(DST);
    words[byte / 4] |= LowBytes(SaturatedBits(DST, values[i]), SIZE_OF(DST)) << 8 * (byte % 4);
  }
  *(global uint4*)at = vload4(0, words);
#else
  UNROLL for (int i = 0; i < V; ++i) {
    if (i < run.count) StoreBits(SIZE_OF(DST), SaturatedBits(DST, values[i]), at + i * stride);
  }
#endif
}

#endif
