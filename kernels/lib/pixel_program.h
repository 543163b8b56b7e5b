// The pixel program: FLOAT32 steps that a kernel takes on its results before it stores them. The
// steps and their numbers are data, so requests with unlike programs share a launch. Each step
// rounds as it would alone.
//
// Operands: kProgramOperand, and kTensorOperand for the program's second tensor.
// Options: STEPS, the families of steps that the program may have, or 0 without a program; CHAIN,
// a common sequence of steps that is compiled in, or 0; TENSOR, the second tensor's type, or 0;
// DENSE_TENSOR, if that has floats in the output's own order, as a residual does.
#pragma once

#include "kernels/lib/params.h"

// `given` is the step's number: a constant, one for each channel, or the second tensor's element.
typedef enum {
  kPixelEnd,
  kPixelAdd,
  kPixelSubtract,
  kPixelMultiply,
  kPixelDivide,
  kPixelAbs,
  kPixelRound,  // To an integer; adds `given`, a zero point; saturates to the step's range.
  kPixelHalf,   // Rounds to FLOAT16.
  // These three keep a NaN.
  kPixelClamp,  // To the step's range.
  kPixelMin,
  kPixelMax,
  kPixelCompare,  // data[0] if x < given, data[1] if it is equal, data[2] if above, else data[3].
  // x > given ? x * data[0] + data[1] : x * data[2] + data[3]. A factor of 0 leaves x out.
  kPixelSelect,
  kPixelLookUp,  // data[given + x], with x cut to a whole number from 0 to 255.
  kPixelPower,
  kPixelPosterize,   // Down to one of `given` equal levels from 0 to under 1; 0 leaves x as it is.
  kPixelLongLookUp,  // data[x], with x cut to a whole number from 0 to `highest`.
  // x > data[0] ? ((x + data[1]) * data[2]) ^ given * data[3] + data[4] : x * data[5] + data[6].
  kPixelCurve,
  // A network's activations.
  kPixelLeak,  // x < 0 ? x * given : x.
  kPixelSigmoid,
  kPixelTanh,
  kPixelSilu,
  kPixelHardSwish,
  // The first `given` channels times a matrix, whose four rows of four are `data`.
  kPixelMatrix,
  kPixelPick,  // Of `given` channels, the four whose indices are `data`.
  // Those of lib/color_steps.h, on pixels of `given` channels. Their number is `highest`.
  kPixelSaturation,
  kPixelTurnHue,
  kPixelToHsvOfBytes,
  kPixelToHsv,
  kPixelFromHsv,
  // Those of lib/alpha_steps.h, on pixels of `given` channels. Opaque is `highest`.
  kPixelPremultiply,
  kPixelUnpremultiply,
  kPixelOpCount,
} PixelOp;

// Each step that the interpreter knows slows it, so a kernel has only the families that it needs.
// Colour steps come with those that choose and with the matrix, which keeps the kernels few.
enum {
  kArithmeticSteps = 1,
  kChoosingSteps = 2,
  kPowerSteps = 4,
  kMatrixSteps = 8,
  kColorSteps = 16,
  kAlphaSteps = 32,
  kActivationSteps = 64
};

// CHAIN has this many bits for each step, the first step lowest.
enum { kChainBits = 5, kLongestChain = 4 };

// The most values that a kernel runs the program on at once.
enum { kMostProgramValues = 16 };

enum { kGivenByTensor = -1 };

typedef struct {
  int op;
  float given;
  // kGivenByTensor, or where each channel's number is, in floats from the table's start, or 0.
  int given_at;
  int data_at;
  float lowest;
  float highest;
} PixelEntry;

// With TENSOR, a table starts with this. Then come the entries, one of zeros, and their numbers.
typedef struct {
  // Over the output as it lies in memory; `a_stride` is the tensor's.
  Axes axes;
  // The output's element that operand 0 points at, and its last.
  long first;
  long last;
  long output_shift;  // From bytes to elements.
  float zero_point;
  float scale;
} PixelTensor;

#ifdef __OPENCL_VERSION__
#include "kernels/lib/alpha_steps.h"
#include "kernels/lib/color_steps.h"
#include "kernels/lib/types.h"

#define MIXES_CHANNELS ((STEPS & kMatrixSteps) != 0)

// For a loop around RunProgram(). Copies of the interpreter take long to compile, and gain little.
#if STEPS && !CHAIN
#define UNROLL_UNLESS_INTERPRETED NO_UNROLL
#else
#define UNROLL_UNLESS_INTERPRETED UNROLL
#endif

#if STEPS
typedef struct {
  global const uchar* table;
  global const uchar* tensor;
  global const uchar* output;
#if CHAIN
  // Read once. Compilers would read them again at each store that has a condition.
  PixelEntry chain[kLongestChain];
#endif
#if DENSE_TENSOR
  // Likewise, from the PixelTensor.
  long first;
  long last;
  int output_shift;
#endif
#if TENSOR_IN_HAND
  // For a kernel that reads the second tensor's elements itself.
  float in_hand[kMostProgramValues];
#endif
} Program;

#define CHAIN_OP(step) (CHAIN >> kChainBits * (step) & ((1 << kChainBits) - 1))

INLINE PixelEntry LoadEntry(global const uchar* table, int step) {
  global const PixelEntry* const from =
      (global const PixelEntry*)(table + (TENSOR ? sizeof(PixelTensor) : 0)) + step;
  return (PixelEntry){from->op,      from->given,  from->given_at,
                      from->data_at, from->lowest, from->highest};
}

INLINE Program LoadProgram(global const uchar* table, global const uchar* tensor,
                           global const uchar* output) {
  Program program = {table, tensor, output};
#if CHAIN
  UNROLL for (int step = 0; step < kLongestChain; ++step) {
    if (CHAIN_OP(step) != kPixelEnd) program.chain[step] = LoadEntry(table, step);
  }
#endif
#if DENSE_TENSOR
  global const PixelTensor* const header = (global const PixelTensor*)table;
  program.first = header->first;
  program.last = header->last;
  program.output_shift = (int)header->output_shift;
#endif
  return program;
}

#define PROGRAM LoadProgram(CONSTANT(kProgramOperand), OPERAND(kTensorOperand), OPERAND(0))

// The second tensor's element for the output at `at`; outside the output, some element.
INLINE float TensorValue(Program program, global const uchar* at) {
  global const PixelTensor* const tensor = (global const PixelTensor*)program.table;
  const long index = tensor->first + ((long)(at - program.output) >> tensor->output_shift);
  const long offset = Locate(&tensor->axes, (Index)clamp(index, 0L, tensor->last)).x;
  return (LoadFloat(TENSOR, program.tensor + offset) - tensor->zero_point) * tensor->scale;
}

// The same for `count` outputs that lie `stride` bytes apart.
INLINE void ReadTensor(Program program, global const uchar* at, long stride, float* given,
                       int count) {
#if TENSOR_IN_HAND
  UNROLL for (int i = 0; i < count; ++i) given[i] = program.in_hand[i];
#elif DENSE_TENSOR
  const long first = program.first + ((long)(at - program.output) >> program.output_shift);
  const long step = stride >> program.output_shift;
  global const uchar* const from = program.tensor + first * SIZE_OF(TENSOR);
  if (count % 4 == 0 && step == 1 && first >= 0 && first + count - 1 <= program.last &&
      ((size_t)from & (4 * SIZE_OF(TENSOR) - 1)) == 0) {
    UNROLL for (int i = 0; i < count / 4; ++i) {
      vstore4(TENSOR == FLOAT16 ? vloada_half4(i, (global const half*)from)
                                : ((global const float4*)from)[i],
              i, given);
    }
  } else {
    UNROLL for (int i = 0; i < count; ++i) {
      const long index = clamp(first + i * step, 0L, program.last);
      given[i] = LoadFloat(TENSOR, program.tensor + index * SIZE_OF(TENSOR));
    }
  }
#else
  UNROLL for (int i = 0; i < count; ++i) given[i] = TensorValue(program, at + i * stride);
#endif
}

INLINE float Clamp(float value, float lowest, float highest) {
#if MMA
  __asm__("max.NaN.f32 %0, %0, %1;" : "+f"(value) : "f"(lowest));
  __asm__("min.NaN.f32 %0, %0, %1;" : "+f"(value) : "f"(highest));
  return value;
#else
  return value < lowest ? lowest : value > highest ? highest : value;
#endif
}

INLINE void MixChannels(global const float* matrix, int inputs, float* pixel) {
  float4 in = vload4(0, pixel);
  // Earlier steps may have left a NaN in the spare channels. A CHAIN has no step before a matrix.
  if (!CHAIN) in = select((float4)0, in, (int4)inputs > (int4)(0, 1, 2, 3));
  UNROLL for (int i = 0; i < 4; ++i) {
    const float4 row = ((global const float4*)matrix)[i];
    pixel[i] = fma(row.x, in.x, fma(row.z, in.z, fma(row.y, in.y, row.w * in.w)));
  }
}

#define EACH_VALUE UNROLL for (int i = 0; i < count; ++i)
#define EACH_PIXEL UNROLL for (int i = 0; i + 4 <= count; i += 4)
#define HAS(family, step) ((STEPS & (family)) != 0 && op == (step))

INLINE void TakeStep(Program program, int op, PixelEntry entry, float* values, const uint* channels,
                     global const uchar* at, long stride, int count) {
  global const float* const numbers = (global const float*)program.table;
  float given[kMostProgramValues];
  if (entry.given_at == 0) {
    EACH_VALUE given[i] = entry.given;
  } else if (TENSOR && entry.given_at == kGivenByTensor) {
    ReadTensor(program, at, stride, given, count);
  } else {
    EACH_VALUE given[i] = numbers[entry.given_at + channels[i]];
  }
  global const float* const data = numbers + entry.data_at;
  if (op == kPixelMultiply) {
    EACH_VALUE values[i] *= given[i];
  } else if (op == kPixelSubtract) {
    EACH_VALUE values[i] -= given[i];
  } else if (op == kPixelDivide) {
    EACH_VALUE values[i] /= given[i];
  } else if (op == kPixelAdd) {
    EACH_VALUE values[i] += given[i];
  } else if (op == kPixelRound) {
    EACH_VALUE {
      const float whole = isnan(values[i]) ? 0.0f : rint(values[i]);
      values[i] = fmin(fmax(whole + given[i], entry.lowest), entry.highest);
    }
  } else if (op == kPixelHalf) {
    EACH_VALUE values[i] = RoundTo(FLOAT16, values[i]);
  } else if (op == kPixelAbs) {
    EACH_VALUE values[i] = fabs(values[i]);
  } else if (HAS(kChoosingSteps, kPixelClamp)) {
    EACH_VALUE values[i] = Clamp(values[i], entry.lowest, entry.highest);
  } else if (HAS(kChoosingSteps, kPixelMin)) {
    EACH_VALUE values[i] = values[i] > given[i] || isnan(given[i]) ? given[i] : values[i];
  } else if (HAS(kChoosingSteps, kPixelMax)) {
    EACH_VALUE values[i] = values[i] < given[i] || isnan(given[i]) ? given[i] : values[i];
  } else if (HAS(kPowerSteps, kPixelCompare)) {
    const float4 results = vload4(0, data);
    EACH_VALUE {
      const float not_below = values[i] > given[i] ? results.z : results.w;
      values[i] = values[i] < given[i] ? results.x : values[i] == given[i] ? results.y : not_below;
    }
  } else if (HAS(kChoosingSteps, kPixelSelect)) {
    EACH_VALUE {
      const float2 line = vload2(values[i] > given[i] ? 0 : 1, data);
      values[i] = line.x == 0 ? line.y : fma(values[i], line.x, line.y);
    }
  } else if (HAS(kChoosingSteps, kPixelLookUp)) {
    EACH_VALUE values[i] = data[(int)(given[i] + Saturate(UINT8, values[i]))];
  } else if (HAS(kPowerSteps, kPixelPower)) {
    EACH_VALUE values[i] = pow(values[i], given[i]);
  } else if (HAS(kPowerSteps, kPixelPosterize)) {
    EACH_VALUE {
      const float level = Clamp(floor(values[i] * given[i]), 0, given[i] - 1);
      if (given[i] > 0) values[i] = level / given[i];
    }
  } else if (HAS(kPowerSteps, kPixelLongLookUp)) {
    EACH_VALUE values[i] = data[(int)fmin(fmax(values[i], 0.0f), entry.highest)];
  } else if (HAS(kPowerSteps, kPixelCurve)) {
    EACH_VALUE {
      values[i] = values[i] > data[0]
                      ? fma(powr((values[i] + data[1]) * data[2], given[i]), data[3], data[4])
                      : fma(values[i], data[5], data[6]);
    }
  } else if (HAS(kActivationSteps, kPixelLeak)) {
    EACH_VALUE values[i] = values[i] < 0 ? values[i] * given[i] : values[i];
  } else if (HAS(kActivationSteps, kPixelSigmoid)) {
    EACH_VALUE values[i] = 1 / (1 + exp(-values[i]));
  } else if (HAS(kActivationSteps, kPixelTanh)) {
    EACH_VALUE values[i] = tanh(values[i]);
  } else if (HAS(kActivationSteps, kPixelSilu)) {
    EACH_VALUE values[i] /= 1 + exp(-values[i]);
  } else if (HAS(kActivationSteps, kPixelHardSwish)) {
    EACH_VALUE values[i] *= Clamp(fma(values[i], 1.0f / 6, 0.5f), 0, 1);
  } else if (HAS(kMatrixSteps, kPixelMatrix)) {
    EACH_PIXEL MixChannels(data, (int)given[0], values + i);
  } else if (HAS(kColorSteps, kPixelPick)) {
    EACH_PIXEL PickChannels(*(global const float4*)data, values + i);
  } else if (HAS(kColorSteps, kPixelSaturation)) {
    EACH_PIXEL ScaleSaturation(*(global const float4*)data, entry.highest, values + i);
  } else if (HAS(kColorSteps, kPixelTurnHue)) {
    EACH_PIXEL TurnHueOfBytes(entry.highest, data, values + i);
  } else if (HAS(kColorSteps, kPixelToHsvOfBytes)) {
    EACH_PIXEL ToHsvOfBytes((int)entry.highest, values + i);
  } else if (HAS(kColorSteps, kPixelToHsv)) {
    EACH_PIXEL ToHsv(entry.highest, values + i);
  } else if (HAS(kColorSteps, kPixelFromHsv)) {
    EACH_PIXEL FromHsv(entry.highest, values + i);
  } else if (HAS(kAlphaSteps, kPixelPremultiply)) {
    EACH_PIXEL Premultiply(given[0] == 4, entry.highest, values + i);
  } else if (HAS(kAlphaSteps, kPixelUnpremultiply)) {
    EACH_PIXEL Unpremultiply(given[0] == 4, entry.highest, values + i);
  } else {
    // A step that is missing above must not pass for another.
    EACH_VALUE values[i] = NAN;
  }
}

#undef HAS
#undef EACH_PIXEL
#undef EACH_VALUE

// `count` is a constant. With MIXES_CHANNELS, each four values are one pixel and then zeros.
// Value i will be stored at `at + i * stride`, which only a TENSOR needs to know.
INLINE void RunProgram(Program program, float* values, const uint* channels, global const uchar* at,
                       long stride, int count) {
#if CHAIN
  UNROLL for (int step = 0; step < kLongestChain; ++step) {
    if (CHAIN_OP(step) == kPixelEnd) continue;
    TakeStep(program, CHAIN_OP(step), program.chain[step], values, channels, at, stride, count);
  }
#else
  // Mesa's rusticl crashes if this loop steps a pointer.
  PixelEntry entry = LoadEntry(program.table, 0);
  for (int step = 1; entry.op != kPixelEnd; entry = LoadEntry(program.table, step++)) {
    TakeStep(program, entry.op, entry, values, channels, at, stride, count);
  }
#endif
}
#else
// Some kernels keep their Program in local memory, where room is dear.
typedef int Program;
#define PROGRAM 0
INLINE void RunProgram(Program program, float* values, const uint* channels, global const uchar* at,
                       long stride, int count) {}
#endif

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

#endif
