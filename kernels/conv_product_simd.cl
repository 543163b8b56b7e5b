// The matrix product of lib/conv.h for CPUs. A work-group is one work-item, which computes ROWS
// rows of one panel: six rows of VECTORS float16s at a time, so that the sums stay in registers.
//
// Options: those of lib/conv_product.h; ROWS, a multiple of 6; VECTORS.
#include "kernels/lib/conv_product.h"

#define STRIP 6
#define PANEL_VECTORS (kPanel / 16)
// The steps whose weights fit in the first-level cache. Adding up in blocks also rounds less.
#define BLOCK_STEPS 8

// One step of one row.
INLINE float16 ReadStep(global const uchar* base, ImageLayout input, Corner corner, bool one_tap,
                        const Reach reaches[kStepChunks]) {
  if (PACKED && one_tap && reaches[0].channels >= 16) {
    global const uchar* at = base + corner.offset + reaches[0].offset;
    if (!Exists(input, corner, reaches[0])) return 0;
    return SRC == FLOAT16 ? vload_half16(0, (global const half*)at)
                          : vload16(0, (global const float*)at);
  }
  return (float16)(ReadChunk(base, input, corner, reaches[0]),
                   ReadChunk(base, input, corner, reaches[1]),
                   ReadChunk(base, input, corner, reaches[2]),
                   ReadChunk(base, input, corner, reaches[3]));
}

INLINE void MultiplyStrip(const float* strip, global const float16* weights, int depth,
                          float16* totals) {
  float16 sums[STRIP][VECTORS];
  UNROLL for (int i = 0; i < STRIP * VECTORS; ++i) sums[i / VECTORS][i % VECTORS] = 0;
  for (int k = 0; k < depth; ++k) {
    // Lets the compiler fuse; fma() would be a call on some CPU drivers.
#pragma OPENCL FP_CONTRACT ON
    UNROLL for (int i = 0; i < STRIP; ++i) {
      const float value = strip[i * 16 * BLOCK_STEPS + k];
      UNROLL for (int j = 0; j < VECTORS; ++j) sums[i][j] += value * weights[k * PANEL_VECTORS + j];
    }
  }
  UNROLL for (int i = 0; i < STRIP; ++i) {
    UNROLL for (int j = 0; j < VECTORS; ++j) totals[i * PANEL_VECTORS + j] += sums[i][j];
  }
}

KERNEL(conv_product_simd) {
  FIND_ROW(ConvProductParams);
  const Tile tile =
      FindTile(params, group, ROWS, kPanel, OPERAND(0), OPERAND(1), OPERAND(2), OPERAND(3));
  const ConvDepth depth = params->depth;
  const ImageLayout input = params->input;
  const Target target = TargetOf(params, tile, PROGRAM);
  const int rows = min(ROWS, target.rows - tile.row);
  const int columns = min((int)kPanel, target.columns - tile.column);
  const bool one_tap = 1 << depth.block_shift == kStepChunks;

  Corner corners[ROWS];
  float16 totals[ROWS][PANEL_VECTORS];
  for (int i = 0; i < (rows + STRIP - 1) / STRIP * STRIP; ++i) {
    corners[i] = CornerOf(params, tile.row + i);
    UNROLL for (int j = 0; j < PANEL_VECTORS; ++j) totals[i][j] = 0;
  }

  for (int first = 0; first < depth.steps; first += BLOCK_STEPS) {
    const int steps = min(BLOCK_STEPS, depth.steps - first);
    Reach reaches[BLOCK_STEPS][kStepChunks];
    for (int i = 0; i < steps * kStepChunks; ++i) {
      reaches[i / kStepChunks][i % kStepChunks] =
          ReachOf(depth, params->window, input, first * kStepChunks + i, 4);
    }
    global const float16* weights = (global const float16*)tile.weights + (long)first * kPanel;
    for (int row = 0; row < rows; row += STRIP) {
      float16 strip[STRIP][BLOCK_STEPS];
      for (int i = 0; i < STRIP; ++i) {
        for (int step = 0; step < steps; ++step) {
          strip[i][step] = ReadStep(tile.input, input, corners[row + i], one_tap, reaches[step]);
        }
      }
      for (int j = 0; 16 * j < columns; j += VECTORS) {
        MultiplyStrip((const float*)strip, weights + j, 16 * steps, &totals[row][j]);
      }
    }
  }

  float4 bias[kPanel / 4];
  for (int j = 0; 4 * j < columns; ++j) bias[j] = ReadBias(target, tile.bias, tile.column + 4 * j);
  for (int i = 0; i < rows; ++i) {
    global uchar* const to = tile.output + OffsetOfRow(target, tile.row + i);
    for (int j = 0; 4 * j < columns; ++j) {
      StoreFour(target, ((const float4*)totals[i])[j] + bias[j], to, tile.column + 4 * j);
    }
  }
}
