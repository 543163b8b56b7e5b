// What the matrix products on tensor cores share. A work-group computes ROWS x COLUMNS, and each of
// its warps WARP_ROWS x WARP_COLUMNS. In local memory, a step's rows are [row][kStepChunks] chunks,
// and its weights [panel][kStepChunks][kPanel].
//
// Options: those of lib/conv_product.h; the sizes above; SPLIT, for FLOAT32's accuracy.
#pragma once

#define MMA 1
#include "kernels/lib/conv_product.h"

// Unsigned, so that dividing it is a shift.
#define THREAD ((uint)ITEM)
#define CHUNK (16 / ELEMENT)
// Blocks of 16 x 16 sums that a warp has, each as two results of mma.
#define DOWN (WARP_ROWS / 16)
#define ACROSS (WARP_COLUMNS / 16)
#define PANEL_STEP (kStepChunks * kPanel)

// Puts the same chunk of eight neighbouring rows in different banks.
INLINE int PlaceOfChunk(int row, int chunk) { return row * kStepChunks + (chunk ^ (row >> 1 & 3)); }

INLINE int WarpRow() { return THREAD / 32 / (COLUMNS / WARP_COLUMNS) * WARP_ROWS; }
INLINE int WarpColumn() { return THREAD / 32 % (COLUMNS / WARP_COLUMNS) * WARP_COLUMNS; }

// What this lane names to LoadMatrices(): a row of the warp's first block, and a chunk of weights.
INLINE int LaneRow() { return WarpRow() + THREAD % 16; }
INLINE int LaneWeights() {
  return WarpColumn() / kPanel * PANEL_STEP + THREAD / 8 % 2 * kPanel + WarpColumn() % kPanel +
         THREAD % 32 / 16 * 8 + THREAD % 8;
}

// For a step past the last it reads nothing.
INLINE void FetchWeights(Tile tile, int steps, int step, local uint4* to) {
  UNROLL for (int panel = 0; panel < COLUMNS / kPanel; ++panel) {
    const int index = (panel * steps + step) * PANEL_STEP + THREAD;
    UNROLL for (int i = 0; i < PANEL_STEP; i += GROUP) {
      StartCopy(LocalAddress(to + panel * PANEL_STEP + i + THREAD), tile.weights + index + i,
                step < steps);
    }
  }
}

// A warp's factors for half a step.
typedef struct {
  uint4 rows[DOWN];
  uint4 weights[ACROSS];
} Factors;

INLINE void LoadWeights(local const uint4* lane_weights, int part, Factors* to) {
  UNROLL for (int j = 0; j < ACROSS; ++j) {
    to->weights[j] = LoadMatrices(LocalAddress(lane_weights + 2 * part * kPanel + j * 16));
  }
}

INLINE uint2 Side(uint4 pair, int side) { return side == 0 ? pair.lo : pair.hi; }

// One block of rows with each block of weights. Tensor cores cut their sums off instead of
// rounding, so these start from zero, take the small products first, and are added up outside.
INLINE void MultiplySplit(uint4 rows, const uint4 weights[ACROSS], float4 sums[2 * ACROSS]) {
  float4 products[2 * ACROSS];
  UNROLL for (int j = 0; j < 2 * ACROSS; ++j) products[j] = 0;
  UNROLL for (int term = 0; term < 3; ++term) {
    UNROLL for (int j = 0; j < 2 * ACROSS; ++j) {
      const uint4 pair = term == 1 ? LowPart(weights[j / 2]) : HighPart(weights[j / 2]);
      products[j] =
          MultiplyTf32(term == 0 ? LowPart(rows) : HighPart(rows), Side(pair, j % 2), products[j]);
    }
  }
  UNROLL for (int j = 0; j < 2 * ACROSS; ++j) sums[j] += products[j];
}

INLINE void Multiply(const Factors* factors, float4 sums[DOWN][2 * ACROSS]) {
  UNROLL for (int i = 0; i < DOWN; ++i) {
    if (SPLIT) {
      MultiplySplit(factors->rows[i], factors->weights, sums[i]);
      continue;
    }
    UNROLL for (int j = 0; j < 2 * ACROSS; ++j) {
      const uint2 weights = Side(factors->weights[j / 2], j % 2);
      sums[i][j] = SRC == FLOAT16 ? MultiplyFloat16(factors->rows[i], weights, sums[i][j])
                                  : MultiplyTf32(factors->rows[i], weights, sums[i][j]);
    }
  }
}

INLINE void StoreSums(Target target, Tile tile, float4 sums[DOWN][2 * ACROSS]) {
  const int first_row = tile.row + WarpRow() + THREAD % 32 / 4;
  const int first_column = tile.column + WarpColumn() + THREAD % 4 * 4;
  float4 bias[ACROSS];
  UNROLL for (int j = 0; j < ACROSS; ++j) bias[j] =
      ReadBias(target, tile.bias, first_column + 16 * j);
  UNROLL for (int i = 0; i < 2 * DOWN; ++i) {
    const int row = first_row + 8 * i;
    if (row >= target.rows) return;
    global uchar* const to = tile.output + OffsetOfRow(target, row);
    UNROLL for (int j = 0; j < ACROSS; ++j) {
      const float4 left = sums[i / 2][2 * j], right = sums[i / 2][2 * j + 1];
      const float4 four = i % 2 == 0 ? (float4)(left.lo, right.lo) : (float4)(left.hi, right.hi);
      StoreFour(target, four + bias[j], to, first_column + 16 * j);
    }
  }
}
