// A convolution of each channel by itself, where channels lie side by side. A work-item computes
// kVectorChannels of them for a run of kVectorPixels in a row. It adds up in the order of
// kernels/conv_depthwise.cl, so both give the same bytes.
//
// Operands: output, input, packed weights, bias. Options: those of lib/pixel_program.h; SRC; ACROSS
// and STRIDE, the window's taps and stride along a row.
#include "kernels/lib/conv.h"

enum { kVectorChannels = 4, kVectorPixels = 4 };

typedef struct {
  // A run's pixels, and those that it reads, span under 2^31 bytes.
  ImageLayout input;
  ImageLayout output;
  // The digits of a work-item's number, innermost first. The image comes last.
  Divisor vectors;
  Divisor height;
  Divisor runs;
  ConvWindow window;
  int taps_down;
  int has_bias;
  int images;
} DepthwiseVectorsParams;

#ifdef __OPENCL_VERSION__
#include "kernels/lib/pixel_program.h"

#define REACH ((kVectorPixels - 1) * STRIDE + ACROSS)
#define EACH_OF_RUN UNROLL for (int i = 0; i < kVectorPixels; ++i)

// The bits of four channels.
INLINE uint4 LoadFour(global const uchar* at) {
  return SRC == FLOAT16 ? (uint4)(*(global const uint2*)at, 0, 0) : *(global const uint4*)at;
}

INLINE float4 FourOfBits(uint4 bits) {
  if (SRC != FLOAT16) return as_float4(bits);
  return (float4)(FloatOfBits(SRC, bits.x & 0xFFFF), FloatOfBits(SRC, bits.x >> 16),
                  FloatOfBits(SRC, bits.y & 0xFFFF), FloatOfBits(SRC, bits.y >> 16));
}

KERNEL(depthwise_vectors) {
  FIND_ROW(DepthwiseVectorsParams);
  uint image = group * GROUP + ITEM;
  const int vector = TakeDigit(&image, params->vectors);
  const int y = TakeDigit(&image, params->height);
  const int x = TakeDigit(&image, params->runs) * kVectorPixels;
  if (image >= params->images) return;

  const long channel = vector * kVectorChannels;
  const int left = x * STRIDE - params->window.left;
  const int step = (int)params->input.column_stride;
  const long vectors = params->vectors.size;
  global const uchar* const from =
      OPERAND(1) + image * params->input.image_stride + channel * ELEMENT + (long)left * step;
  global const float4* const weights = (global const float4*)OPERAND(2) + vector;
  float4 sums[kVectorPixels];
  EACH_OF_RUN sums[i] = 0;
  NO_UNROLL for (int tap_y = 0; tap_y < params->taps_down; ++tap_y) {
    const int row =
        y * params->window.stride_y - params->window.top + tap_y * params->window.dilation_y;
    global const uchar* const line = from + row * params->input.row_stride;
    float4 taps[ACROSS];
    UNROLL for (int tap = 0; tap < ACROSS; ++tap) taps[tap] =
        weights[(tap_y * ACROSS + tap) * vectors];
    // All loads come first, since converting FLOAT16 between them would make each wait.
    uint4 bits[REACH];
    UNROLL for (int column = 0; column < REACH; ++column) {
      const bool exists = IsInside(row, left + column, params->input.height, params->input.width);
      bits[column] = exists ? LoadFour(line + column * step) : (uint4)0;
    }
    UNROLL for (int column = 0; column < REACH; ++column) {
      const float4 value = FourOfBits(bits[column]);
      EACH_OF_RUN {
        const int tap = column - i * STRIDE;
        if (tap >= 0 && tap < ACROSS) sums[i] = fma(value, taps[tap], sums[i]);
      }
    }
  }

  const int stride = (int)params->output.column_stride;
  global uchar* const to = OPERAND(0) + image * params->output.image_stride + channel * ELEMENT +
                           y * params->output.row_stride + (long)x * stride;
  // Turning the lanes keeps the sums in registers where this loop is not unrolled.
  UNROLL_UNLESS_INTERPRETED for (int lane = 0; lane < kVectorChannels; ++lane) {
    const float bias = params->has_bias ? ReadElement(OPERAND(3) + (channel + lane) * ELEMENT) : 0;
    float values[kVectorPixels];
    uint channels[kVectorPixels];
    EACH_OF_RUN {
      values[i] = sums[i].x + bias;
      channels[i] = (uint)channel + lane;
    }
    RunProgram(PROGRAM, values, channels, to + lane * ELEMENT, stride, kVectorPixels);
    EACH_OF_RUN sums[i] = (float4)(sums[i].yzw, values[i]);
  }
  const int count = params->output.width - x;
  EACH_OF_RUN if (i < count) WriteFour(sums[i], to + i * stride);
}

#endif
