// A dense output from one or two strided inputs: copies, pixel programs and arithmetic.
//
// Operands: output, a, b.
// Options: those of lib/pixel_program.h; types A, B (0 for none) and DST; OPERATION; MATH; WRAP;
// WIDE; CHUNKS, or a RUN of them, per work-item, each of V elements; ACCESS, by what the inputs'
// innermost axes are like.
#include "kernels/lib/operation.h"
#include "kernels/lib/params.h"

#define ACCESS_CONTIGUOUS 0
#define ACCESS_STRIDED 1
#define ACCESS_SHORT_ROWS 2

#define MATH_INT 0
#define MATH_LONG 1
#define MATH_FLOAT 2

typedef struct {
  long elements;
  Axes axes;  // Strides in bytes.
  ChannelIndex channels;
  // MATH_FLOAT makes 8-bit inputs real with these.
  float a_zero;
  float a_scale;
  float b_zero;
  float b_scale;
  // The range that an integer result is saturated or wrapped into.
  int lowest;
  int highest;
  int outcomes;  // For which OPERATION_COMPARE gives 1.
} ElementwiseParams;

#ifdef __OPENCL_VERSION__
#include "kernels/lib/chunks.h"
#include "kernels/lib/pixel_program.h"

#if MATH == MATH_INT
#define NUMBER int
#elif MATH == MATH_LONG
#define NUMBER long
#else
#define NUMBER float
#endif
typedef VECTOR(NUMBER) Numbers;

INLINE Numbers NumbersOf(int type, uint4 words, float zero, float scale) {
  const Lanes lanes = Unpack(type, words);
#if MATH == MATH_FLOAT
  uint bits[V];
  float values[V];
  VECTOR(vstore)(lanes, 0, bits);
  UNROLL for (int i = 0; i < V; ++i) values[i] = FloatOfBits(type, bits[i]);
  const Numbers stored = VECTOR(vload)(0, values);
  return OPERATION != OPERATION_COPY && SIZE_OF(type) == 1 ? (stored - zero) * scale : stored;
#else
  return VECTOR(JOIN(convert_, NUMBER))(VECTOR(as_int)(type == BOOL ? min(lanes, 1U) : lanes));
#endif
}

INLINE Numbers Operate(Numbers a, Numbers b, int outcomes) {
#if OPERATION == OPERATION_COMPARE
  const VECTOR(int) ordered = ((a < b) & kLess) | ((a == b) & kEqual) | ((a > b) & kGreater);
  const VECTOR(int) outcome = ordered | ((ordered == 0) & kUnordered);
  return select((Numbers)0, (Numbers)1, (outcome & outcomes) != 0);
#elif OPERATION == OPERATION_MINIMUM
  return select(a, b, (b < a) | (b != b));
#elif OPERATION == OPERATION_MAXIMUM
  return select(a, b, (b > a) | (b != b));
#elif OPERATION == OPERATION_DIVIDE
  return a / b;
#else
  return OPERATION == OPERATION_ADD ? a + b : OPERATION == OPERATION_MULTIPLY ? a * b : a - b;
#endif
}

INLINE Numbers Combine(Numbers a, Numbers b, int lowest, int highest, int outcomes) {
  if (OPERATION == OPERATION_COPY) return a;
  Numbers result = Operate(a, b, outcomes);
  if (OPERATION == OPERATION_COMPARE) return result;
#if MATH == MATH_FLOAT
  return OPERATION == OPERATION_ABS_DIFF ? fabs(result) : result;
#else
  if (OPERATION == OPERATION_ABS_DIFF) result = max(result, -result);
  if (lowest == highest) return result;  // A float result has no range.
  const NUMBER low = lowest;
  const NUMBER high = highest;
  return WRAP ? ((result - low) & (high - low)) + low : clamp(result, low, high);
#endif
}

// max(a - b, 0) of each byte, four to a word.
INLINE uint4 SubtractBytes(uint4 a, uint4 b) {
  const uint kTop = 0x80808080;
  const uint4 low = (a | kTop) - (b & ~kTop);  // No byte borrows from its neighbour.
  const uint4 same_top = ~(a ^ b);
  const uint4 at_least = ((a & ~b) | (same_top & low)) & kTop;
  return (low ^ (same_top & kTop)) & (at_least >> 7) * 0xff;
}

// The commonest arithmetic needs no unpacking.
#define ON_BYTES                                                                      \
  (A == UINT8 && B == UINT8 && DST == UINT8 && MATH == MATH_INT && !WRAP && !STEPS && \
   OPERATION != OPERATION_MULTIPLY && OPERATION != OPERATION_COMPARE)

INLINE uint4 CombineBytes(uint4 a, uint4 b) {
  if (OPERATION == OPERATION_ADD) return ~SubtractBytes(~a, b);
  if (OPERATION == OPERATION_MINIMUM) return a - SubtractBytes(a, b);
  if (OPERATION == OPERATION_MAXIMUM) return b + SubtractBytes(a, b);
  return SubtractBytes(a, b) | (OPERATION == OPERATION_ABS_DIFF ? SubtractBytes(b, a) : 0);
}

INLINE uint4 Finish(Numbers result, Index first, global const ElementwiseParams* params,
                    Program program) {
#if MATH != MATH_FLOAT && !STEPS && \
    (DST <= INT32 || (DST == BOOL && OPERATION == OPERATION_COMPARE))
  return Pack(SIZE_OF(DST), VECTOR(convert_uint)(result));
#else
  float values[V];
  uint bits[V];
  VECTOR(vstore)(VECTOR(convert_float)(result), 0, values);
  if (STEPS) {
    uint channels[V];
    ChannelsFrom(first, &params->channels, channels, V);
    RunProgram(program, values, channels, 0, 0, V);
  }
  UNROLL for (int i = 0; i < V; ++i) bits[i] = BitsOfFloat(DST, values[i]);
  return Pack(SIZE_OF(DST), VECTOR(vload)(0, bits));
#endif
}

// Moves a chunk's elements up by one and puts `bits` first.
INLINE uint4 Prepend(int size, uint bits, uint4 words) {
  if (size == 4) return (uint4)(bits, words.xyz);
  return words << 8 * size | (uint4)(bits, words.xyz >> (32 - 8 * size));
}

INLINE void LoadChunk(global const ElementwiseParams* params, Index first, global const uchar* a,
                      global const uchar* b, uint4* a_words, uint4* b_words) {
  Index a_at[V];
  Index b_at[V];
  const Index innermost = LocateEach(&params->axes, (Index)params->elements, first,
                                     ACCESS == ACCESS_SHORT_ROWS ? V : 1, a_at, b_at);
  global const Axis* const row = &params->axes.axis[0];
  if (ACCESS == ACCESS_SHORT_ROWS || innermost + V <= (Index)row->count.size) {
    UNROLL for (int i = 1; i < V && ACCESS == ACCESS_STRIDED; ++i) {
      a_at[i] = a_at[i - 1] + (Index)row->a_stride;
      b_at[i] = b_at[i - 1] + (Index)row->b_stride;
    }
    *a_words = ACCESS == ACCESS_CONTIGUOUS ? LoadWords(a + a_at[0], WORDS_OF(A))
                                           : Gather(SIZE_OF(A), a, a_at);
    if (B)
      *b_words = ACCESS == ACCESS_CONTIGUOUS ? LoadWords(b + b_at[0], WORDS_OF(B))
                                             : Gather(SIZE_OF(B), b, b_at);
  } else {
    // The chunk spans two rows. This is rare, so it is written to be small.
    NO_UNROLL for (int i = V - 1; i >= 0; --i) {
      LocateEach(&params->axes, (Index)params->elements, first + i, 1, a_at, b_at);
      *a_words = Prepend(SIZE_OF(A), LOAD_BITS(global, SIZE_OF(A), a + a_at[0]), *a_words);
      if (B) *b_words = Prepend(SIZE_OF(B), LOAD_BITS(global, SIZE_OF(B), b + b_at[0]), *b_words);
    }
  }
}

INLINE uint4 Compute(uint4 a, uint4 b, Index first, global const ElementwiseParams* params,
                     Program program) {
  if (ON_BYTES) return CombineBytes(a, b);
  if (OPERATION == OPERATION_COPY && !STEPS && A == DST) return a;
  const Numbers result = Combine(NumbersOf(A, a, params->a_zero, params->a_scale),
                                 NumbersOf(B, b, params->b_zero, params->b_scale), params->lowest,
                                 params->highest, params->outcomes);
  return Finish(result, first, params, program);
}

KERNEL(elementwise) {
  FIND_ROW(ElementwiseParams);
  global uchar* const output = OPERAND(0);
  global const uchar* const a = OPERAND(1);
  global const uchar* const b = OPERAND(2);
  const Index elements = (Index)params->elements;

#if RUN > 0
  // On a CPU a work-item is a turn of a loop, so each takes a run of chunks, located once per row.
  Index first = ((Index)group * GROUP + ITEM) * (RUN * V);
  const Index end = min(first + RUN * V, elements);
  while (first < end) {
    Index a_at;
    Index b_at;
    const Index innermost =
        LocateEach(&params->axes, (Index)params->elements, first, 1, &a_at, &b_at);
    const Index row_end = min(first - innermost + (Index)params->axes.axis[0].count.size, end);
    for (; ACCESS == ACCESS_CONTIGUOUS && first + V <= row_end;
         first += V, a_at += V * SIZE_OF(A), b_at += V * SIZE_OF(B)) {
      const uint4 words = Compute(LoadWords(a + a_at, WORDS_OF(A)),
                                  B ? LoadWords(b + b_at, WORDS_OF(B)) : 0, first, params, PROGRAM);
      StoreWords(words, WORDS_OF(DST), output + (long)first * SIZE_OF(DST));
    }
    if (first >= end) break;
    uint4 a_words = 0;
    uint4 b_words = 0;
    LoadChunk(params, first, a, b, &a_words, &b_words);
    StoreChunk(DST, Compute(a_words, b_words, first, params, PROGRAM), elements - first,
               output + (long)first * SIZE_OF(DST));
    first += V;
  }
#else
  const Index start = (Index)group * (GROUP * CHUNKS * V) + ITEM * V;
  // Every load is under way before the first result is needed.
  uint4 a_words[CHUNKS];
  uint4 b_words[CHUNKS];
  UNROLL for (int i = 0; i < CHUNKS; ++i) {
    const Index first = start + i * GROUP * V;
    a_words[i] = b_words[i] = 0;
    if (first < elements) LoadChunk(params, first, a, b, &a_words[i], &b_words[i]);
  }
  UNROLL for (int i = 0; i < CHUNKS; ++i) {
    const Index first = start + i * GROUP * V;
    if (first >= elements) break;
    StoreChunk(DST, Compute(a_words[i], b_words[i], first, params, PROGRAM), elements - first,
               output + (long)first * SIZE_OF(DST));
  }
#endif
}

#endif
