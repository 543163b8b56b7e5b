// The reduction: folds the elements that share an output, in an order that the shape alone decides.
// A work-group takes one part of the elements for a few outputs. Each of an output's lanes folds
// every `lanes`th run of the part, and then the lanes are folded. Where there are several parts,
// another launch folds their results. Floats are folded in FLOAT32, and integers exactly.
//
// Operands: output, source.
// Options: SRC; DST; FOLD; WIDE; those of lib/pixel_program.h; RUN, the elements that a lane takes
// in a turn; OUTPUTS, the neighbouring ones that a work-item folds at once; PACKED, if a turn's
// elements lie side by side; FINDS, to give an extreme's index.
#include "kernels/lib/fold.h"

enum { kReduceGroup = 256 };

typedef struct {
  // Over the outputs: `a_stride` is the source's, and `b_stride` the output's. In bytes.
  Axes kept;
  Axes reduced;
  long outputs;
  long elements;  // For each output.
  Divisor parts;
  long part_stride;  // In the output.
  ChannelIndex channels;
  int turns;
  // A power of two. A work-item's lane and outputs are in these bits of its number.
  int lanes;
  int lane_shift;
  int output_shift;
} ReduceParams;

#ifdef __OPENCL_VERSION__
#include "kernels/lib/bytes.h"
#include "kernels/lib/integers.h"
#include "kernels/lib/pixel_program.h"

#define IN_FLOAT (IS_FLOAT(SRC) && !FINDS)

// A work-group's result, and a lane's, which has few enough terms for narrow ones to fit an int.
#if IN_FLOAT
typedef float Total;
typedef float Subtotal;
#define START FOLD_START
#define JOIN(a, b) (FOLD == kFoldSum ? (a) + (b) : FOLD_EXTREME(a, b))
#else
typedef long Total;
#if BYTES_OF(SRC) < 4 && !FINDS
typedef int Subtotal;
#define START (FOLD == kFoldSum ? 0 : FOLD == kFoldMin ? INT_MAX : INT_MIN)
#else
typedef long Subtotal;
#define START (FOLD == kFoldSum ? 0 : FOLD == kFoldMin ? LONG_MAX : LONG_MIN)
#endif
// A sum wraps, as NumPy's does.
#define JOIN(a, b) \
  (FOLD == kFoldSum ? (long)((ulong)(a) + (ulong)(b)) : FOLD == kFoldMin ? min(a, b) : max(a, b))
#endif

// An integer that sorts as the element does. A NaN is the most extreme, and -0 is 0.
INLINE int RankOf(uint bits) {
  if (!IS_FLOAT(SRC)) return IntegerOfBits(SRC, bits);
  const float value = FloatOfBits(SRC, bits);
  const int magnitude = as_int(value) & INT_MAX;
  if (isnan(value)) return FOLD == kFoldMin ? INT_MIN : INT_MAX;
  return as_int(value) < 0 ? -magnitude : magnitude;
}

// Goes below the rank, so that the first of equal elements is the most extreme. It undoes itself.
INLINE uint TieBreaker(uint index) { return FOLD == kFoldMin ? index : ~index; }

INLINE Subtotal Take(Subtotal so_far, uint bits, Index index) {
#if IN_FLOAT
  const Subtotal term = FloatOfBits(SRC, bits);
#else
  const Subtotal term = FINDS ? upsample(RankOf(bits), TieBreaker((uint)index)) : RankOf(bits);
#endif
  return JOIN(so_far, term);
}

// With FINDS, an INT64 is an earlier launch's result.
INLINE Subtotal TakeFrom(Subtotal so_far, global const uchar* at, Index index) {
#if SRC == INT64
  return JOIN(so_far, *(global const long*)at);
#else
  return Take(so_far, LOAD_BITS(global, SIZE_OF(SRC), at), index);
#endif
}

INLINE void TakePacked(Subtotal* totals, global const uchar* at, Index first) {
  enum {
    kSize = SIZE_OF(SRC),
    kWords = RUN * OUTPUTS * kSize / 4,
    kEach = kWords < 4 ? kWords : 4
  };
  uint words[kWords + 4];
  UNROLL for (int i = 0; i < kWords; i += 4) vstore4(LoadWords(at + 4 * i, kEach), 0, words + i);
  UNROLL for (int i = 0; i < RUN * OUTPUTS; ++i) {
    const uint bits = LowBytes(words[i * kSize / 4] >> 8 * (i * kSize % 4), kSize);
    totals[i % OUTPUTS] = Take(totals[i % OUTPUTS], bits, first + i / OUTPUTS);
  }
}

INLINE void FoldLane(global const ReduceParams* params, global const uchar* source, Index first,
                     Subtotal* totals) {
  const int step = params->lanes * RUN;
  const Index end = (Index)min(first + (long)params->turns * step, params->elements);
  const long stride = params->reduced.axis[0].a_stride;
  Index n = first;
  if (PACKED) {
    for (; n + RUN <= end; n += step) TakePacked(totals, source + Locate(&params->reduced, n).x, n);
  } else if (RUN == 1 && params->reduced.rank == 1) {
    _Pragma("unroll 8") for (; n < end; n += step) {
      totals[0] = TakeFrom(totals[0], source + n * stride, n);
    }
  }
  for (; n < end; n += step) {
    NO_UNROLL for (Index i = n; i < min(n + RUN, end); ++i) {
      global const uchar* const at = source + Locate(&params->reduced, i).x;
      UNROLL for (int k = 0; k < OUTPUTS; ++k) {
        totals[k] = TakeFrom(totals[k], at + k * BYTES_OF(SRC), i);
      }
    }
  }
}

INLINE void StoreTotal(Total total, Index output, global const ReduceParams* params,
                       Program program, global uchar* at) {
#if FINDS
  if (params->parts.size == 1) total = TieBreaker((uint)total);
#endif
#if !IN_FLOAT && !STEPS && !IS_FLOAT(DST)
  StoreInteger(BYTES_OF(DST), total, at);
#else
  float value = (float)total;
  uint channel;
  ChannelsFrom(output, &params->channels, &channel, 1);
  RunProgram(program, &value, &channel, at, 0, 1);
  StoreBits(SIZE_OF(DST), BitsOfFloat(DST, value), at);
#endif
}

KERNEL(reduce) {
  local Total totals[OUTPUTS][GROUP];
  FIND_ROW(ReduceParams);
  const int lanes = params->lanes;
  const int side_by_side = GROUP / lanes;
  const int lane = ITEM >> params->lane_shift & (lanes - 1);
  const Index part = TakeDigit(&group, params->parts);
  const Index output =
      ((Index)group * side_by_side + (ITEM >> params->output_shift & (side_by_side - 1))) * OUTPUTS;
  const bool exists = output < params->outputs;
  Subtotal own[OUTPUTS];
  UNROLL for (int k = 0; k < OUTPUTS; ++k) own[k] = START;
  if (exists) {
    FoldLane(params, OPERAND(1) + Locate(&params->kept, output).x,
             (part * params->turns * lanes + lane) * RUN, own);
  }
  UNROLL for (int k = 0; k < OUTPUTS; ++k) totals[k][ITEM] = own[k];
  // Two rounds, since each barrier costs a CPU a pass over the work-group.
  enum { kRound = 16 };
  UNROLL for (int apart = GROUP / kRound; apart > 0; apart /= kRound) {
    barrier(CLK_LOCAL_MEM_FENCE);
    NO_UNROLL for (int k = 0; k < OUTPUTS && lane < apart; ++k) {
      Total total = totals[k][ITEM];
      for (int other = apart; lane + other < min(lanes, apart * kRound); other += apart) {
        const Total term = totals[k][ITEM + (other << params->lane_shift)];
        total = JOIN(total, term);
      }
      totals[k][ITEM] = total;
    }
  }
  if (lane != 0 || !exists) return;
  NO_UNROLL for (int k = 0; k < OUTPUTS; ++k) {
    const long offset = Locate(&params->kept, output + k).y + part * params->part_stride;
    StoreTotal(totals[k][ITEM], output + k, params, PROGRAM, OPERAND(0) + offset);
  }
}

#endif
