// Gives each output pixel the weighted sum, or the greatest, of a window of source pixels. Tables
// say where each row's and each column's window lies.
//
// Operands: output, source, the rows' windows and then the columns', weights.
// Options: those of lib/channel_runs.h; FOLD.
#include "kernels/lib/channel_runs.h"
#include "kernels/lib/fold.h"

typedef struct {
  long offset;  // Of the first tap, in bytes.
  int taps;
  int first_weight;
} AxisWindow;

typedef struct {
  ChannelRuns runs;
  // The source's, in bytes. Rows and columns are from one tap to the next.
  long image_stride;
  long row_stride;
  long column_stride;
  long channel_stride;
  long weight_step;  // 0 if a window's taps all have its first weight, and otherwise 1.
} FoldWindowsParams;

#ifdef __OPENCL_VERSION__

KERNEL(fold_windows) {
  FIND_ROW(FoldWindowsParams);
  const Run run = RunOf(&params->runs, group);
  if (run.count == 0) return;
  global const AxisWindow* const windows = (global const AxisWindow*)CONSTANT(2);
  global const AxisWindow* const row = windows + run.y;
  global const AxisWindow* const column = windows + params->runs.height.size + run.x;
  global const float* const weights = (global const float*)CONSTANT(3);
  const long channel_stride = params->channel_stride;
  const long row_stride = params->row_stride;
  const long column_stride = params->column_stride;
  const int step = (int)params->weight_step;
  const int rows = row->taps;
  const int columns = column->taps;
  global const uchar* const corner = OPERAND(1) + run.image * params->image_stride + row->offset +
                                     column->offset + run.channel * channel_stride;

  float totals[V];
  UNROLL for (int i = 0; i < V; ++i) totals[i] = FOLD_START;
  for (int y = 0; y < rows; ++y) {
    // A sum for each row keeps the error of a large window small.
    float line[V];
    UNROLL for (int i = 0; i < V; ++i) line[i] = FOLD == kFoldSum ? 0.0f : totals[i];
    for (int x = 0; x < columns; ++x) {
      float values[V];
      LoadRun(corner + y * row_stride + x * column_stride, channel_stride, run.count, values);
      const float weight = FOLD == kFoldSum ? weights[column->first_weight + x * step] : 0;
      UNROLL for (int i = 0; i < V; ++i) {
        line[i] =
            FOLD == kFoldSum ? fma(values[i], weight, line[i]) : FOLD_EXTREME(line[i], values[i]);
      }
    }
    const float weight = FOLD == kFoldSum ? weights[row->first_weight + y * step] : 0;
    UNROLL for (int i = 0; i < V; ++i) {
      totals[i] = FOLD == kFoldSum ? fma(line[i], weight, totals[i]) : line[i];
    }
  }
  StoreRun(&params->runs, run, totals, PROGRAM, OPERAND(0));
}

#endif
