// The taps of crop_resize along one axis of each box. Pillow works its weights out in doubles, and
// pairs of floats come near enough to round to the same 22 bits.
//
// Operands: the table, the boxes. Options: SRC, the boxes' type.
#include "kernels/lib/box_taps.h"

enum { kTapNearest, kTapBox, kTapLinear, kTapCubic, kTapLanczos, kTapHamming };

typedef struct {
  long outputs;
  long boxes;
  // 0 for columns, 1 for rows.
  int axis;
  int source;
  int most_taps;
  int filter;
  float radius;
  int fixed_point;
} BoxTapsParams;

#ifdef __OPENCL_VERSION__
#include "kernels/lib/float_pair.h"

#define EXACTLY(x) ((Pair)((x), 0.0f))

// Taylor's series of sin(pi x) / (pi x), by powers of x * x.
constant Pair kSincSeries[] = {(Pair)(0x1p0f, 0),
                               (Pair)(-0x1.a51a66p0f, -0x1.2983eap-27f),
                               (Pair)(0x1.9f9cb4p-1f, 0x1.5e2358p-32f),
                               (Pair)(-0x1.86a8e4p-3f, -0x1.c836dap-29f),
                               (Pair)(0x1.ac6806p-6f, -0x1.8657aep-33f),
                               (Pair)(-0x1.33816ap-9f, -0x1.48c0f6p-34f),
                               (Pair)(0x1.37471ap-13f, -0x1.531bb8p-43f),
                               (Pair)(-0x1.d42498p-18f, -0x1.a39c12p-43f),
                               (Pair)(0x1.0fc992p-22f, 0x1.fe73c2p-47f),
                               (Pair)(-0x1.f5f9dap-28f, 0x1.1e6b24p-53f)};

// `x` is normalised, as a sum is.
INLINE int PairFloor(Pair x) {
  const float high = floor(x.x);
  return (int)high + (high == x.x ? (int)floor(x.y) : 0);
}

INLINE Pair Sinc(Pair x) {
  const float turns = rint(x.x);
  const Pair rest = PairAdd(x, EXACTLY(-turns));
  const Pair square = PairMultiply(rest, rest);
  Pair sum = 0;
  NO_UNROLL for (int i = 9; i >= 0; --i) sum = PairFma(sum, square, kSincSeries[i]);
  if (turns == 0) return sum;
  return PairMultiply(sum, PairDivide(((int)turns & 1) != 0 ? -rest : rest, x));
}

// For an `x` within the filter's radius.
INLINE Pair FilterAt(int filter, Pair x) {
  if (x.x < 0) x = -x;
  if (filter == kTapLinear) return PairAdd(EXACTLY(1), -x);
  if (filter == kTapCubic && x.x < 1) {
    return PairFma(PairFma(EXACTLY(1.5f), x, EXACTLY(-2.5f)), PairMultiply(x, x), EXACTLY(1));
  }
  if (filter == kTapCubic) {
    return -0.5f * PairFma(PairFma(PairAdd(x, EXACTLY(-5)), x, EXACTLY(8)), x, EXACTLY(-4));
  }
  if (filter < kTapLanczos) return EXACTLY(1);
  Pair window = Sinc(PairDivide(x, EXACTLY(filter == kTapLanczos ? 3 : 2)));
  if (filter == kTapHamming) {
    // cos(pi x) is 1 - 2 sin(pi x / 2) ^ 2, and the series has -pi ^ 2 / 6.
    const Pair sine = PairMultiply(window, x);
    const Pair cosine =
        PairFma(PairMultiply(sine, sine), PairMultiply(kSincSeries[1], EXACTLY(3)), EXACTLY(1));
    window = PairFma(EXACTLY(0.46f), cosine, EXACTLY(0.54f));
  }
  return PairMultiply(Sinc(x), window);
}

// Rounds half away from 0.
INLINE int InFixedPoint(Pair weight) {
  const int sign = weight.x < 0 ? -1 : 1;
  return sign * PairFloor(PairAdd(weight * (float)(sign * (1 << kWeightBits)), EXACTLY(0.5f)));
}

KERNEL(box_taps) {
  FIND_ROW(BoxTapsParams);
  const long outputs = params->outputs;
  const long item = (long)group * GROUP + ITEM;
  const long box = item / outputs;
  if (box >= params->boxes) return;
  const int index = (int)(item - box * outputs);
  global int* const table =
      (global int*)OPERAND(0) + (box * (kWeightRows + params->most_taps) * outputs + index);
  const int source = params->source;
  const int filter = params->filter;
  float low = LoadPair(SRC, OPERAND(1), 4 * box + params->axis).x;
  float high = LoadPair(SRC, OPERAND(1), 4 * box + 2 + params->axis).x;
  if (!(isfinite(low) && isfinite(high) && low <= high && high >= 0 && low <= source)) {
    table[kFirstTapRow * outputs] = table[kTapCountRow * outputs] = 0;
    return;
  }
  low = fmax(low, 0.0f);
  high = fmin(high, (float)source);

  const Pair step = PairDivide(EXACTLY(high - low), PairOfInt((int)outputs));
  const Pair stretch = step.x > 1 ? step : EXACTLY(1);
  const Pair reach = PairMultiply(stretch, EXACTLY(params->radius));
  const Pair centre = PairFma(PairAdd(PairOfInt(index), EXACTLY(0.5f)), step, EXACTLY(low));
  // A tie goes as it would without rounding errors.
  const Pair edge =
      PairAdd(centre, ExactSum(filter == kTapNearest ? 0 : 0.5f, centre.x * 0x1p-42f));
  const int first = clamp(PairFloor(PairAdd(edge, -reach)), 0, source - (filter == kTapNearest));
  const int end = filter == kTapNearest ? first + 1 : min(PairFloor(PairAdd(edge, reach)), source);
  const int count = min(end - first, params->most_taps);
  table[kFirstTapRow * outputs] = first;
  table[kTapCountRow * outputs] = count;

  const Pair shrink = PairDivide(EXACTLY(1), stretch);
  const Pair start = PairAdd(PairAdd(PairOfInt(first), EXACTLY(0.5f)), -centre);
  // The first round finds the weights' sum, and the second divides by it.
  Pair sum = 0;
  NO_UNROLL for (long turn = 0; turn < 2L * count; ++turn) {
    const int tap = (int)(turn < count ? turn : turn - count);
    const Pair weight = FilterAt(filter, PairMultiply(PairAdd(start, PairOfInt(tap)), shrink));
    if (turn < count) {
      sum = PairAdd(sum, weight);
    } else {
      const Pair share = PairDivide(weight, sum);
      table[(kWeightRows + tap) * outputs] =
          params->fixed_point ? InFixedPoint(share) : as_int(share.x);
    }
  }
}

#endif
