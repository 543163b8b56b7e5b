// A convolution whose groups are too narrow for a matrix product. A work-item computes
// kDepthwiseRows outputs, one below the other, of one channel.
//
// Operands: output, input, weights, bias. Options: those of lib/pixel_program.h; SRC; STRIDE, 1 or
// 2 for undilated 3x3 weights on one channel, which read each input row once, and otherwise 0.
#include "kernels/lib/conv.h"

enum { kDepthwiseRows = 8 };

typedef struct {
  ImageLayout input;
  ImageLayout output;
  ImageLayout weights;
  // Work-items run over these four, so that channels are innermost or not as in the output.
  Divisor inner_channels;
  Divisor width;
  Divisor strips;
  Divisor outer_channels;
  Divisor group_outputs;
  ConvWindow window;
  int has_bias;
  int group_inputs;
  int images;
} ConvDepthwiseParams;

#ifdef __OPENCL_VERSION__
#include "kernels/lib/pixel_program.h"

// `from` is at (top, left), which may lie in the padding.
INLINE void Sum3x3(global const ConvDepthwiseParams* params, global const uchar* from,
                   global const uchar* weights, int top, int left, float sums[kDepthwiseRows]) {
  const ImageLayout input = params->input;
  float taps[9];
  UNROLL for (int i = 0; i < 9; ++i) {
    taps[i] = ReadElement(weights + i / 3 * params->weights.row_stride +
                          i % 3 * params->weights.column_stride);
  }
  UNROLL for (int y = 0; y < (kDepthwiseRows - 1) * STRIDE + 3; ++y) {
    UNROLL for (int x = 0; x < 3; ++x) {
      float value = 0;
      if (IsInside(top + y, left + x, input.height, input.width)) {
        value = ReadElement(from + y * input.row_stride + x * input.column_stride);
      }
      UNROLL for (int i = 0; i < kDepthwiseRows; ++i) {
        const int tap_y = y - i * STRIDE;
        if (tap_y >= 0 && tap_y < 3) sums[i] = fma(value, taps[3 * tap_y + x], sums[i]);
      }
    }
  }
}

// For the first `rows` sums.
INLINE void SumAny(global const ConvDepthwiseParams* params, global const uchar* from,
                   global const uchar* weights, int top, int left, int rows,
                   float sums[kDepthwiseRows]) {
  const ImageLayout input = params->input;
  const ImageLayout taps = params->weights;
  const ConvWindow window = params->window;
  for (int channel = 0; channel < params->group_inputs; ++channel) {
    for (int tap_y = 0; tap_y < taps.height; ++tap_y) {
      for (int tap_x = 0; tap_x < taps.width; ++tap_x) {
        const float weight = ReadElement(weights + channel * taps.channel_stride +
                                         tap_y * taps.row_stride + tap_x * taps.column_stride);
        const int x = tap_x * window.dilation_x;
        UNROLL for (int i = 0; i < kDepthwiseRows; ++i) {
          const int y = min(i, rows - 1) * window.stride_y + tap_y * window.dilation_y;
          float value = 0;
          if (IsInside(top + y, left + x, input.height, input.width)) {
            value = ReadElement(from + channel * input.channel_stride + y * input.row_stride +
                                x * input.column_stride);
          }
          sums[i] = fma(value, weight, sums[i]);
        }
      }
    }
  }
}

KERNEL(conv_depthwise) {
  FIND_ROW(ConvDepthwiseParams);
  uint image = group * GROUP + ITEM;
  int channel = TakeDigit(&image, params->inner_channels);
  const int x = TakeDigit(&image, params->width);
  const int y = TakeDigit(&image, params->strips) * kDepthwiseRows;
  channel += TakeDigit(&image, params->outer_channels);
  if (image >= params->images) return;

  const ImageLayout output = params->output;
  const int rows = min((int)kDepthwiseRows, output.height - y);
  const int top = y * params->window.stride_y - params->window.top;
  const int left = x * params->window.stride_x - params->window.left;
  const int first_input = Divide(channel, params->group_outputs) * params->group_inputs;
  global const uchar* const from =
      OPERAND(1) + image * params->input.image_stride + first_input * params->input.channel_stride +
      top * params->input.row_stride + left * params->input.column_stride;
  global const uchar* const weights = OPERAND(2) + channel * params->weights.image_stride;

  float sums[kDepthwiseRows];
  UNROLL for (int i = 0; i < kDepthwiseRows; ++i) sums[i] = 0;
  if (STRIDE > 0) {
    Sum3x3(params, from, weights, top, left, sums);
  } else {
    SumAny(params, from, weights, top, left, rows, sums);
  }

  const float bias = params->has_bias ? ReadElement(OPERAND(3) + (long)channel * ELEMENT) : 0;
  global uchar* const to = OPERAND(0) + image * output.image_stride +
                           channel * output.channel_stride + y * output.row_stride +
                           x * output.column_stride;
  uint channels[kDepthwiseRows];
  UNROLL for (int i = 0; i < kDepthwiseRows; ++i) {
    sums[i] += bias;
    channels[i] = channel;
  }
  RunProgram(PROGRAM, sums, channels, to, output.row_stride, kDepthwiseRows);
  UNROLL for (int i = 0; i < kDepthwiseRows; ++i) {
    if (i < rows) WriteElement(sums[i], to + i * output.row_stride);
  }
}

#endif
