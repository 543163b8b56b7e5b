// The reduction: folds the elements that share an output, in an order that the shape alone decides.
// A work-group takes one part of the elements for a few outputs. Each of an output's lanes folds
// every `lanes`th element of the part, and then the lanes are folded. Where there are several
// parts, another launch folds their results.
//
// Operands: output, source.
// Options: SRC; DST; FOLD; COUNTS, for an exact sum of INT32 counts; WIDE; those of
// lib/pixel_program.h.
#include "kernels/lib/fold.h"

enum { kReduceGroup = 256, kReduceTurns = 32 };

typedef struct {
  // Over the outputs: `a_stride` is the source's, and `b_stride` the output's. In bytes.
  Axes kept;
  Axes reduced;
  long outputs;
  long elements;  // For each output.
  Divisor parts;
  long part_stride;  // In the output.
  ChannelIndex channels;
  // A power of two. A work-item's lane and output are in these bits of its number.
  int lanes;
  int lane_shift;
  int output_shift;
} ReduceParams;

#ifdef __OPENCL_VERSION__
#include "kernels/lib/pixel_program.h"

#if COUNTS
typedef int Total;
#define LOAD(at) (*(global const int*)(at))
#else
typedef float Total;
#define LOAD(at) LoadFloat(SRC, at)
#endif

INLINE Total Join(Total so_far, Total value) {
  return FOLD == kFoldSum ? so_far + value : FOLD_EXTREME((float)so_far, (float)value);
}

INLINE Total FoldLane(global const ReduceParams* params, global const uchar* source, Index first) {
  const int lanes = params->lanes;
  const Index end = (Index)min(first + (long)kReduceTurns * lanes, params->elements);
  Total total = (Total)FOLD_START;
  if (params->reduced.rank == 1) {
    const long stride = params->reduced.axis[0].a_stride;
    _Pragma("unroll 8") for (Index n = first; n < end; n += lanes) {
      total = Join(total, LOAD(source + n * stride));
    }
  } else {
    for (Index n = first; n < end; n += lanes) {
      total = Join(total, LOAD(source + Locate(&params->reduced, n).x));
    }
  }
  return total;
}

KERNEL(reduce) {
  local Total totals[GROUP];
  FIND_ROW(ReduceParams);
  const int lanes = params->lanes;
  const int outputs = GROUP / lanes;
  const int lane = ITEM >> params->lane_shift & (lanes - 1);
  const Index part = TakeDigit(&group, params->parts);
  const Index output = (Index)group * outputs + (ITEM >> params->output_shift & (outputs - 1));
  const bool exists = output < params->outputs;
  const long2 offsets = Locate(&params->kept, exists ? output : 0);
  totals[ITEM] =
      exists ? FoldLane(params, OPERAND(1) + offsets.x, part * kReduceTurns * lanes + lane) : 0;
  // Two rounds, since each barrier costs a CPU a pass over the work-group.
  enum { kRound = 16 };
  UNROLL for (int apart = GROUP / kRound; apart > 0; apart /= kRound) {
    barrier(CLK_LOCAL_MEM_FENCE);
    if (lane < apart) {
      Total total = totals[ITEM];
      for (int other = apart; lane + other < min(lanes, apart * kRound); other += apart) {
        total = Join(total, totals[ITEM + (other << params->lane_shift)]);
      }
      totals[ITEM] = total;
    }
  }
  if (lane != 0 || !exists) return;

  global uchar* const at = OPERAND(0) + (offsets.y + part * params->part_stride);
#if COUNTS
  *(global int*)at = totals[ITEM];
#else
  float value = totals[ITEM];
  uint channel;
  ChannelsFrom(output, &params->channels, &channel, 1);
  RunProgram(PROGRAM, &value, &channel, at, 0, 1);
  StoreBits(SIZE_OF(DST), BitsOfFloat(DST, value), at);
#endif
}

#endif
