// A dense output from one or two strided inputs: copies, pixel programs and arithmetic.
//
// Operands: output, a, b.
// Options: those of lib/pixel_program.h; types A, B (0 for none) and DST; OPERATION; MATH; WRAP;
// WIDE; CHUNKS, or a RUN of them, per work-item, each of V elements; ACCESS, by what the inputs'
// innermost axes are like.
#include "kernels/lib/params.h"

#define OPERATION_COPY 0
#define OPERATION_ADD 1
#define OPERATION_SUBTRACT 2
#define OPERATION_MULTIPLY 3
#define OPERATION_ABS_DIFF 4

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
} ElementwiseParams;

#ifdef __OPENCL_VERSION__
#include "kernels/lib/bytes.h"
#include "kernels/lib/pixel_program.h"

#define JOIN_TOKENS(a, b) a##b
#define JOIN(a, b) JOIN_TOKENS(a, b)
#define VECTOR(name) JOIN(name, V)
#if V == 16
#define FIRST_V(sixteen) (sixteen)
#define TO_SIXTEEN(v) (v)
#elif V == 8
#define FIRST_V(sixteen) (sixteen).lo
#define TO_SIXTEEN(v) (uint16)(v, (uint8)0)
#else
#define FIRST_V(sixteen) (sixteen).s0123
#define TO_SIXTEEN(v) (uint16)(v, (uint4)0, (uint8)0)
#endif
#define WORDS_OF(type) (V * SIZE_OF(type) / 4)

#if MATH == MATH_INT
#define NUMBER int
#elif MATH == MATH_LONG
#define NUMBER long
#else
#define NUMBER float
#endif
typedef VECTOR(NUMBER) Numbers;
typedef VECTOR(uint) Lanes;

// A chunk as it lies in memory, to one element per lane. Signed types are extended.
INLINE Lanes Unpack(int type, uint4 words) {
  const uint4 to_top = (uint4)(24, 16, 8, 0);
  uint16 top = (uint16)(words, (uint4)0, (uint8)0);
  if (SIZE_OF(type) == 1) {
    top = (uint16)((uint4)words.x << to_top, (uint4)words.y << to_top, (uint4)words.z << to_top,
                   (uint4)words.w << to_top);
  } else if (SIZE_OF(type) == 2) {
    top.lo = (uint8)(words.xxyy, words.zzww) << (uint8)(16, 0, 16, 0, 16, 0, 16, 0);
  }
  const int spare = 32 - 8 * SIZE_OF(type);
  return FIRST_V(type == INT8 || type == INT16 ? as_uint16(as_int16(top) >> spare) : top >> spare);
}

INLINE uint4 Pack(int size, Lanes lanes) {
  const uint16 all = TO_SIXTEEN(lanes);
  if (size == 4) return all.s0123;
  if (size == 2) return (all.s0246 & 0xffff) | all.s1357 << 16;
  return (all.s048c & 0xff) | (all.s159d & 0xff) << 8 | (all.s26ae & 0xff) << 16 | all.s37bf << 24;
}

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
  return VECTOR(JOIN(convert_, NUMBER))(VECTOR(as_int)(lanes));
#endif
}

INLINE Numbers Combine(Numbers a, Numbers b, int lowest, int highest) {
  if (OPERATION == OPERATION_COPY) return a;
  Numbers result = OPERATION == OPERATION_ADD        ? a + b
                   : OPERATION == OPERATION_MULTIPLY ? a * b
                                                     : a - b;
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
   OPERATION != OPERATION_MULTIPLY)

INLINE uint4 CombineBytes(uint4 a, uint4 b) {
  if (OPERATION == OPERATION_ADD) return ~SubtractBytes(~a, b);
  return SubtractBytes(a, b) | (OPERATION == OPERATION_ABS_DIFF ? SubtractBytes(b, a) : 0);
}

INLINE uint4 Finish(Numbers result, Index first, global const ElementwiseParams* params,
                    Program program) {
#if MATH != MATH_FLOAT && !STEPS && DST <= INT32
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

// The inputs' offsets for `count` elements from `first` on; gives the first one's innermost index.
INLINE Index LocateEach(global const ElementwiseParams* params, Index first, int count, Index* a_at,
                        Index* b_at) {
  Index rest[V];
  UNROLL for (int i = 0; i < count; ++i) {
    rest[i] = min(first + i, (Index)params->elements - 1);
    a_at[i] = b_at[i] = 0;
  }
  Index innermost = first;
  const int last = (int)params->axes.rank - 1;
  NO_UNROLL for (int level = 0; level < last; ++level) {
    global const Axis* const axis = &params->axes.axis[level];
    UNROLL for (int i = 0; i < count; ++i) {
      const Index outer = DivideIndex(rest[i], axis->count);
      const Index digit = rest[i] - outer * (Index)axis->count.size;
      if (i == 0 && level == 0) innermost = digit;
      a_at[i] += digit * (Index)axis->a_stride;
      b_at[i] += digit * (Index)axis->b_stride;
      rest[i] = outer;
    }
  }
  UNROLL for (int i = 0; i < count; ++i) {
    a_at[i] += rest[i] * (Index)params->axes.axis[last].a_stride;
    b_at[i] += rest[i] * (Index)params->axes.axis[last].b_stride;
  }
  return innermost;
}

INLINE uint4 Gather(int size, global const uchar* from, const Index* at) {
  uint bits[V];
  UNROLL for (int i = 0; i < V; ++i) bits[i] = LOAD_BITS(global, size, from + at[i]);
  return Pack(size, VECTOR(vload)(0, bits));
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
  const Index innermost =
      LocateEach(params, first, ACCESS == ACCESS_SHORT_ROWS ? V : 1, a_at, b_at);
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
      LocateEach(params, first + i, 1, a_at, b_at);
      *a_words = Prepend(SIZE_OF(A), LOAD_BITS(global, SIZE_OF(A), a + a_at[0]), *a_words);
      if (B) *b_words = Prepend(SIZE_OF(B), LOAD_BITS(global, SIZE_OF(B), b + b_at[0]), *b_words);
    }
  }
}

INLINE void StoreChunk(uint4 words, Index elements_left, global uchar* at) {
  if (elements_left >= V) {
    StoreWords(words, WORDS_OF(DST), at);
    return;
  }
  NO_UNROLL for (int byte = 0; byte < elements_left * SIZE_OF(DST); byte += 4) {
    StorePart(words.x, 0, (int)elements_left * SIZE_OF(DST) - byte, at + byte);
    words = words.yzwx;
  }
}

INLINE uint4 Compute(uint4 a, uint4 b, Index first, global const ElementwiseParams* params,
                     Program program) {
  if (ON_BYTES) return CombineBytes(a, b);
  if (OPERATION == OPERATION_COPY && !STEPS && A == DST) return a;
  const Numbers result =
      Combine(NumbersOf(A, a, params->a_zero, params->a_scale),
              NumbersOf(B, b, params->b_zero, params->b_scale), params->lowest, params->highest);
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
    const Index innermost = LocateEach(params, first, 1, &a_at, &b_at);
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
    StoreChunk(Compute(a_words, b_words, first, params, PROGRAM), elements - first,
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
    StoreChunk(Compute(a_words[i], b_words[i], first, params, PROGRAM), elements - first,
               output + (long)first * SIZE_OF(DST));
  }
#endif
}

#endif
