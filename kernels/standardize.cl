// Takes each channel's mean off a dense [N,H,W,C], and divides it by its standard deviation.
//
// Operands: output, source, the result of moments.cl. Options: those of lib/channel_runs.h.
#include "kernels/lib/channel_runs.h"

typedef struct {
  ChannelRuns runs;
  float per_pixel;  // 1 / (H * W).
  float epsilon;
} StandardizeParams;

#ifdef __OPENCL_VERSION__

KERNEL(standardize) {
  FIND_ROW(StandardizeParams);
  global const ChannelRuns* const all = &params->runs;
  const Run run = RunOf(all, group);
  if (run.count == 0) return;
  const long pixel = (run.image * all->height.size + run.y) * all->width.size + run.x;
  float values[V];
  LoadRun(OPERAND(1) + (pixel * all->channels + run.channel) * SIZE_OF(SRC), SIZE_OF(SRC),
          run.count, values);
  global const float2* const moments =
      (global const float2*)OPERAND(2) + run.image * all->channels + run.channel;
  UNROLL for (int i = 0; i < V; ++i) {
    const float2 own = moments[PACKED ? i : min(i, run.count - 1)];
    values[i] = (values[i] - own.x) * rsqrt(fma(own.y, params->per_pixel, params->epsilon));
  }
  StoreRun(all, run, values, PROGRAM, OPERAND(0));
}

#endif
