// What the three forms of the matrix product share: finding a tile, reading rows and storing sums.
//
// Options: those of lib/pixel_program.h; SRC; PACKED, if whole chunks of the input are contiguous
// and aligned; VECTOR_STORES, if each four columns of the output are.
#pragma once

#include "kernels/lib/conv.h"
#include "kernels/lib/pixel_program.h"
#if MMA
#include "kernels/lib/mma.h"
#endif

// The operands, moved to one group.
typedef struct {
  global uchar* output;
  global const uchar* input;
  global const uchar* bias;
  global const uint4* weights;  // At the tile's first panel.
  int first_channel;
  int row;
  int column;
} Tile;

INLINE Tile FindTile(global const ConvProductParams* params, uint index, int rows, int columns,
                     global uchar* output, global const uchar* input, global const uchar* weights,
                     global const uchar* bias) {
  const int column = TakeDigit(&index, params->column_tiles) * columns;
  const int row = TakeDigit(&index, params->row_tiles) * rows;
  const long panel = (long)index * params->panels + column / kPanel;
  return (Tile){output + index * params->output_group_stride,
                input + index * params->input_group_stride,
                bias + (long)index * params->columns * ELEMENT,
                (global const uint4*)weights + panel * params->depth.steps * (kStepChunks * kPanel),
                index * params->columns,
                row,
                column};
}

// The input under an output pixel's first tap, which may lie in the padding.
typedef struct {
  long offset;
  int y;
  int x;
} Corner;

// A row past the last repeats it.
INLINE Corner CornerOf(global const ConvProductParams* params, int row) {
  uint image = min(row, params->rows - 1);
  const int x =
      TakeDigit(&image, params->output_width) * params->window.stride_x - params->window.left;
  const int y =
      TakeDigit(&image, params->output_height) * params->window.stride_y - params->window.top;
  return (Corner){image * params->input.image_stride + y * params->input.row_stride +
                      x * params->input.column_stride,
                  y, x};
}

// Where a chunk lies, from any corner.
typedef struct {
  long offset;
  int y;
  int x;
  int channels;  // How many are left; none in the chunks that fill up a step.
} Reach;

INLINE Reach ReachOf(ConvDepth depth, ConvWindow window, ImageLayout input, uint chunk,
                     int chunk_channels) {
  const Tap tap = TapOf(depth, chunk, chunk_channels);
  const int y = tap.y * window.dilation_y;
  const int x = tap.x * window.dilation_x;
  const long channel_stride = PACKED ? ELEMENT : input.channel_stride;
  return (Reach){y * input.row_stride + x * input.column_stride + tap.channel * channel_stride, y,
                 x, depth.channels - tap.channel};
}

INLINE bool Exists(ImageLayout input, Corner corner, Reach reach) {
  return IsInside(corner.y + reach.y, corner.x + reach.x, input.height, input.width) &
         (reach.channels > 0);
}

// A chunk of four channels.
INLINE float4 ReadChunk(global const uchar* base, ImageLayout input, Corner corner, Reach reach) {
  global const uchar* at = base + corner.offset + reach.offset;
  float4 chunk = 0;
  if (!Exists(input, corner, reach)) return chunk;
  if (PACKED) {
    return SRC == FLOAT16 ? vloada_half4(0, (global const half*)at) : *(global const float4*)at;
  }
  chunk.x = ReadElement(at);
  if (reach.channels > 1) chunk.y = ReadElement(at + input.channel_stride);
  if (reach.channels > 2) chunk.z = ReadElement(at + 2 * input.channel_stride);
  if (reach.channels > 3) chunk.w = ReadElement(at + 3 * input.channel_stride);
  return chunk;
}

// The parameters that storing needs, read once: a store could change them, for all a compiler
// knows.
typedef struct {
  ImageLayout layout;
  Divisor width;
  Divisor height;
  Program program;
  int first_channel;
  int has_bias;
  int rows;
  int columns;
} Target;

INLINE Target TargetOf(global const ConvProductParams* params, Tile tile, Program program) {
  return (Target){params->output,     params->output_width, params->output_height, program,
                  tile.first_channel, params->has_bias,     params->rows,          params->columns};
}

INLINE long OffsetOfRow(Target target, uint row) {
  const uint x = TakeDigit(&row, target.width);
  const uint y = TakeDigit(&row, target.height);
  return row * target.layout.image_stride + y * target.layout.row_stride +
         x * target.layout.column_stride;
}

INLINE float4 ReadBias(Target target, global const uchar* bias, int column) {
  float4 four = 0;
  if (!target.has_bias) return four;
  bias += (long)column * ELEMENT;
  if (column < target.columns) four.x = ReadElement(bias);
  if (column + 1 < target.columns) four.y = ReadElement(bias + ELEMENT);
  if (column + 2 < target.columns) four.z = ReadElement(bias + 2 * ELEMENT);
  if (column + 3 < target.columns) four.w = ReadElement(bias + 3 * ELEMENT);
  return four;
}

// Runs the program on four columns of a row, and stores those that exist.
INLINE void StoreFour(Target target, float4 sums, global uchar* row, int column) {
  if (column >= target.columns) return;
  const long stride = VECTOR_STORES ? ELEMENT : target.layout.channel_stride;
  global uchar* const at = row + column * stride;
  const uint first = target.first_channel + column;
  const uint channels[4] = {first, first + 1, first + 2, first + 3};
  float values[4];
  vstore4(sums, 0, values);
  RunProgram(target.program, values, channels, at, stride, 4);
  const float4 four = vload4(0, values);
  if (VECTOR_STORES) {
    WriteFour(four, at);
    return;
  }
  WriteElement(four.x, at);
  if (column + 1 < target.columns) WriteElement(four.y, at + stride);
  if (column + 2 < target.columns) WriteElement(four.z, at + 2 * stride);
  if (column + 3 < target.columns) WriteElement(four.w, at + 3 * stride);
}
