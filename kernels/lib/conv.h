// A convolution as a matrix product whose left factor is never stored. A row is an output pixel, a
// column an output channel, and the depth runs over taps and input channels. The products of the
// Winograd forms are 1x1 convolutions with a group for each point of a tile.
//
// The depth is cut into chunks of CHUNK neighbouring channels at one tap, and four chunks are a
// step. Chunks run over a block of channels, then the taps, then the blocks, so that neighbouring
// steps read the same cache lines. Weights are packed as [group][panel][chunk][kPanel * CHUNK].
#pragma once

#include "kernels/lib/params.h"

// Columns in a panel of packed weights; chunks in a step.
enum { kPanel = 64, kStepChunks = 4 };

typedef struct {
  Divisor taps;
  Divisor taps_across;
  int block_shift;  // A block has 1 << block_shift chunks.
  int channels;     // Of one group.
  int steps;
  int unused;  // Instead of padding: PlanBuilder::Derive() compares bytes.
} ConvDepth;

// Which input pixels an output pixel reads.
typedef struct {
  int top;
  int left;
  int stride_y;
  int stride_x;
  int dilation_y;
  int dilation_x;
} ConvWindow;

// Operands: output, input, packed weights, bias.
typedef struct {
  ImageLayout input;
  ImageLayout output;
  long input_group_stride;  // In bytes.
  long output_group_stride;
  Divisor output_width;
  Divisor output_height;
  Divisor column_tiles;
  Divisor row_tiles;
  ConvDepth depth;
  ConvWindow window;
  int has_bias;
  int rows;
  int columns;  // Of one group.
  int panels;
} ConvProductParams;

// Operands: packed weights, weights. A work-group packs one chunk of one panel.
typedef struct {
  ImageLayout weights;  // An image for each output channel.
  Divisor chunks;
  Divisor panels;
  ConvDepth depth;
  long columns;
} ConvWeightsParams;

#ifdef __OPENCL_VERSION__
#include "kernels/lib/types.h"

// Tensors are of type SRC.
#define ELEMENT SIZE_OF(SRC)

typedef struct {
  int y;
  int x;
  int channel;  // The first of the chunk; past the last in the chunks that fill up a step.
} Tap;

INLINE Tap TapOf(ConvDepth depth, uint chunk, int chunk_channels) {
  uint block = chunk >> depth.block_shift;
  uint y = TakeDigit(&block, depth.taps);
  const uint x = TakeDigit(&y, depth.taps_across);
  const uint within = chunk & ((1U << depth.block_shift) - 1);
  return (Tap){y, x, ((block << depth.block_shift) + within) * chunk_channels};
}

INLINE bool IsInside(int y, int x, int height, int width) {
  return ((uint)y < (uint)height) & ((uint)x < (uint)width);
}

INLINE float ReadElement(global const uchar* at) {
  return SRC == FLOAT16 ? vload_half(0, (global const half*)at) : *(global const float*)at;
}

INLINE void WriteElement(float value, global uchar* at) {
  if (SRC == FLOAT16) {
    vstore_half_rte(value, 0, (global half*)at);
  } else {
    *(global float*)at = value;
  }
}

// `at` is aligned to all four. Some drivers would store each FLOAT16 on its own.
INLINE void WriteFour(float4 four, global uchar* at) {
  if (SRC == FLOAT16) {
    *(global uint2*)at = (uint2)(BitsOfFloat(SRC, four.x) | BitsOfFloat(SRC, four.y) << 16,
                                 BitsOfFloat(SRC, four.z) | BitsOfFloat(SRC, four.w) << 16);
  } else {
    *(global float4*)at = four;
  }
}

// To the nearest value with a 10-bit mantissa; tensor cores would cut the other bits off.
#define ROUND_TO_TF32(value, as_bits, as_real) \
  (isnan(value) ? (value) : as_real((as_bits(value) + 0x1000) & 0xFFFFE000))

#endif
