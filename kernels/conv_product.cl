// The matrix product of lib/conv.h for any GPU. A work-group of 128 computes ROWS rows of one panel
// through local memory, and each work-item ROWS / 16 rows of eight columns.
//
// Options: those of lib/conv_product.h; ROWS; LONG_SUM, to add up in blocks and so round less;
// BUFFERS, 2 to save a barrier in each step, or 1 to leave local memory for more work-groups.
#include "kernels/lib/conv_product.h"

#define OWN_ROWS (ROWS / 16)
#define FETCHED_ROWS (ROWS * kStepChunks / GROUP)
#define STEP_WEIGHTS (kStepChunks * kPanel)  // In fours.
#define FETCHED_WEIGHTS (STEP_WEIGHTS / GROUP)
// Keeps the four chunks of a row in different banks.
#define PITCH (ROWS + 2)
#define BLOCK_STEPS 32

INLINE void MultiplyStep(local const float4* rows, local const float4* weights,
                         float4 sums[OWN_ROWS][2]) {
  UNROLL for (int chunk = 0; chunk < kStepChunks; ++chunk) {
    float4 values[OWN_ROWS];
    UNROLL for (int i = 0; i < OWN_ROWS; ++i) values[i] = rows[chunk * PITCH + 16 * i];
    UNROLL for (int channel = 0; channel < 4; ++channel) {
      const float4 low = weights[chunk * kPanel + channel * 16];
      const float4 high = weights[chunk * kPanel + channel * 16 + 8];
      UNROLL for (int i = 0; i < OWN_ROWS; ++i) {
        sums[i][0] = fma(values[i].xxxx, low, sums[i][0]);
        sums[i][1] = fma(values[i].xxxx, high, sums[i][1]);
        values[i] = values[i].yzwx;
      }
    }
  }
}

KERNEL(conv_product) {
  local float4 rows[BUFFERS][kStepChunks * PITCH];
  local float4 weights[BUFFERS][STEP_WEIGHTS];
  FIND_ROW(ConvProductParams);
  const Tile tile =
      FindTile(params, group, ROWS, kPanel, OPERAND(0), OPERAND(1), OPERAND(2), OPERAND(3));
  const ConvDepth depth = params->depth;
  const ConvWindow window = params->window;
  const ImageLayout input = params->input;

  const int chunk = ITEM % kStepChunks;
  const int fetched_row = ITEM / kStepChunks;
  Corner corners[FETCHED_ROWS];
  UNROLL for (int i = 0; i < FETCHED_ROWS; ++i) {
    corners[i] = CornerOf(params, tile.row + fetched_row + i * (GROUP / kStepChunks));
  }
  // Neighbouring work-items store neighbouring elements.
  const int own_row = VECTOR_STORES ? ITEM / 8 : ITEM % 16;
  const int own_four = VECTOR_STORES ? ITEM % 8 : ITEM / 16;

  float4 sums[OWN_ROWS][2];
  float4 totals[OWN_ROWS][2];
  UNROLL for (int i = 0; i < OWN_ROWS; ++i) sums[i][0] = sums[i][1] = totals[i][0] = totals[i][1] =
      0;

  // Each turn fetches one step while it multiplies the one before. If AMD's compiler may split off
  // the first turn, it puts all of a step's reads before its products, in twice the registers.
  NO_UNROLL for (int step = 0; step <= depth.steps; ++step) {
    float4 next_rows[FETCHED_ROWS];
    uint4 next_weights[FETCHED_WEIGHTS];
    if (step < depth.steps) {
      const Reach reach = ReachOf(depth, window, input, step * kStepChunks + chunk, 4);
      UNROLL for (int i = 0; i < FETCHED_ROWS; ++i) {
        next_rows[i] = ReadChunk(tile.input, input, corners[i], reach);
      }
      UNROLL for (int i = 0; i < FETCHED_WEIGHTS; ++i) {
        next_weights[i] = tile.weights[(long)step * STEP_WEIGHTS + i * GROUP + ITEM];
      }
    }
    const int filled = ~step & (BUFFERS - 1);
    if (step > 0) MultiplyStep(rows[filled] + own_row, weights[filled] + own_four, sums);
    if (LONG_SUM && step % BLOCK_STEPS == 0) {
      UNROLL for (int i = 0; i < 2 * OWN_ROWS; ++i) {
        totals[i / 2][i % 2] += sums[i / 2][i % 2];
        sums[i / 2][i % 2] = 0;
      }
    }
    if (BUFFERS == 1) barrier(CLK_LOCAL_MEM_FENCE);
    if (step < depth.steps) {
      const int spare = step & (BUFFERS - 1);
      UNROLL for (int i = 0; i < FETCHED_ROWS; ++i) {
        rows[spare][chunk * PITCH + fetched_row + i * (GROUP / kStepChunks)] = next_rows[i];
      }
      UNROLL for (int i = 0; i < FETCHED_WEIGHTS; ++i) {
        weights[spare][i * GROUP + ITEM] = as_float4(next_weights[i]);
      }
    }
    barrier(CLK_LOCAL_MEM_FENCE);
  }

  const Target target = TargetOf(params, tile, PROGRAM);
  const int column = tile.column + 4 * own_four;
  const float4 bias[2] = {ReadBias(target, tile.bias, column),
                          ReadBias(target, tile.bias, column + 32)};
  if (LONG_SUM) {
    UNROLL for (int i = 0; i < 2 * OWN_ROWS; ++i) sums[i / 2][i % 2] += totals[i / 2][i % 2];
  }
  UNROLL_UNLESS_INTERPRETED for (int i = 0; i < OWN_ROWS; ++i) {
    const int row = tile.row + own_row + 16 * i;
    if (row < target.rows) {
      global uchar* const to = tile.output + OffsetOfRow(target, row);
      UNROLL for (int j = 0; j < 2; ++j) {
        StoreFour(target, sums[0][j] + bias[j], to, column + 32 * j);
      }
    }
    // The rows move up, since an index that varies would keep the sums in memory throughout.
    UNROLL for (int j = 2; j < 2 * OWN_ROWS; ++j) sums[j / 2 - 1][j % 2] = sums[j / 2][j % 2];
  }
}
