// The matrix product of lib/conv.h on NVIDIA's tensor cores. A work-group computes ROWS x COLUMNS
// through STAGES buffers of local memory, and each of its warps WARP_ROWS x WARP_COLUMNS.
//
// Options: those of lib/conv_product.h; the sizes above; SPLIT, for FLOAT32's accuracy;
// EARLY_LOADS, which spends registers so that a warp need not rely on others to hide its waits.
#define MMA 1
#include "kernels/lib/conv_product.h"

// Unsigned, so that dividing it is a shift.
#define THREAD ((uint)ITEM)
#define CHUNK (16 / ELEMENT)
// Blocks of 16 x 16 sums that a warp has, each as two results of mma.
#define DOWN (WARP_ROWS / 16)
#define ACROSS (WARP_COLUMNS / 16)
// A stage is [ROWS][kStepChunks] and then [panel][kStepChunks][kPanel], in chunks.
#define STAGE_ROWS (ROWS * kStepChunks)
#define STAGE (STAGE_ROWS + COLUMNS * kStepChunks)
#define PANEL_STEP (kStepChunks * kPanel)
#define FETCHED_ROWS (STAGE_ROWS / GROUP)

// Puts the same chunk of eight neighbouring rows in different banks.
INLINE int PlaceOfChunk(int row, int chunk) { return row * kStepChunks + (chunk ^ (row >> 1 & 3)); }

INLINE uint4 GatherChunk(global const uchar* at, long stride, int channels) {
  uint words[4] = {0, 0, 0, 0};
  UNROLL for (int i = 0; i < CHUNK; ++i) {
    const uint bits = i < channels ? LOAD_BITS(global, ELEMENT, at + i * stride) : 0;
    words[i * ELEMENT / 4] |= bits << (i * ELEMENT % 4 * 8);
  }
  return (uint4)(words[0], words[1], words[2], words[3]);
}

// With PACKED it has no branches, so that its arithmetic can hide between multiplications. For a
// step past the last it reads nothing.
INLINE void Fetch(Tile tile, ConvDepth depth, ConvWindow window, ImageLayout input,
                  const Corner corners[FETCHED_ROWS], int step, local uint4* stage) {
  const Reach reach =
      ReachOf(depth, window, input, step * kStepChunks + THREAD % kStepChunks, CHUNK);
  local uint4* const rows = stage + PlaceOfChunk(THREAD / kStepChunks, THREAD % kStepChunks);
  UNROLL for (int i = 0; i < FETCHED_ROWS; ++i) {
    global const uchar* from = tile.input + corners[i].offset + reach.offset;
    const bool exists = Exists(input, corners[i], reach);
    if (PACKED) {
      StartCopy(LocalAddress(rows + i * GROUP), from, exists);
    } else if (step < depth.steps) {
      rows[i * GROUP] = GatherChunk(from, input.channel_stride, exists ? reach.channels : 0);
    }
  }
  UNROLL for (int panel = 0; panel < COLUMNS / kPanel; ++panel) {
    const int index = (panel * depth.steps + step) * PANEL_STEP + THREAD;
    UNROLL for (int i = 0; i < PANEL_STEP; i += GROUP) {
      StartCopy(LocalAddress(stage + STAGE_ROWS + panel * PANEL_STEP + i + THREAD),
                tile.weights + index + i, step < depth.steps);
    }
  }
  CloseCopies();
}

// A warp's factors for half a step.
typedef struct {
  uint4 rows[DOWN];
  uint4 weights[ACROSS];
} Factors;

// `rows` and `weights` are this lane's places in a stage, for the first half.
INLINE void LoadFactors(local const uint4* stage, int rows, int weights, int part, Factors* to) {
  UNROLL for (int j = 0; j < ACROSS; ++j) {
    to->weights[j] = LoadMatrices(LocalAddress(stage + weights + 2 * part * kPanel + j * 16));
  }
  UNROLL for (int i = 0; i < DOWN; ++i) {
    to->rows[i] = LoadMatrices(LocalAddress(stage + (rows ^ 2 * part) + i * 16 * kStepChunks));
  }
}

INLINE uint4 HighPart(uint4 values) { return values & 0xFFFFE000; }
INLINE uint4 LowPart(uint4 values) {
  return as_uint4(as_float4(values) - as_float4(HighPart(values)));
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

INLINE void StoreSums(Target target, Tile tile, int first_row, int first_column,
                      float4 sums[DOWN][2 * ACROSS]) {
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

KERNEL(conv_product_mma) {
  local uint4 stages[STAGES * STAGE] __attribute__((aligned(128)));
  FIND_ROW(ConvProductParams);
  const Tile tile =
      FindTile(params, group, ROWS, COLUMNS, OPERAND(0), OPERAND(1), OPERAND(2), OPERAND(3));
  const ConvDepth depth = params->depth;
  const ConvWindow window = params->window;
  const ImageLayout input = params->input;
  Corner corners[FETCHED_ROWS];
  UNROLL for (int i = 0; i < FETCHED_ROWS; ++i) {
    corners[i] = CornerOf(params, tile.row + (i * GROUP + THREAD) / kStepChunks);
  }
  UNROLL for (int step = 0; step < STAGES - 1 + EARLY_LOADS; ++step) {
    Fetch(tile, depth, window, input, corners, step, stages + step * STAGE);
  }

  const int lane = THREAD % 32;
  const int warp_row = THREAD / 32 / (COLUMNS / WARP_COLUMNS) * WARP_ROWS;
  const int warp_column = THREAD / 32 % (COLUMNS / WARP_COLUMNS) * WARP_COLUMNS;
  const int rows = PlaceOfChunk(warp_row + lane % 16, lane / 16);
  const int weights = STAGE_ROWS + warp_column / kPanel * PANEL_STEP + lane / 8 % 2 * kPanel +
                      warp_column % kPanel + lane / 16 * 8 + lane % 8;
  float4 sums[DOWN][2 * ACROSS];
  UNROLL for (int i = 0; i < DOWN * 2 * ACROSS; ++i) sums[i % DOWN][i / DOWN] = 0;

  Factors first, second;
  int current = 0;
#if EARLY_LOADS
  // Each half of a step is loaded while the half before is multiplied.
  AWAIT_COPIES(STAGES - 1);
  barrier(CLK_LOCAL_MEM_FENCE);
  LoadFactors(stages, rows, weights, 0, &first);
  NO_UNROLL for (int step = 0; step < depth.steps; ++step) {
    const int next = current == (STAGES - 1) * STAGE ? 0 : current + STAGE;
    LoadFactors(stages + current, rows, weights, 1, &second);
    Multiply(&first, sums);
    AWAIT_COPIES(STAGES - 2);
    barrier(CLK_LOCAL_MEM_FENCE);
    LoadFactors(stages + next, rows, weights, 0, &first);
    Fetch(tile, depth, window, input, corners, step + STAGES, stages + current);
    Multiply(&second, sums);
    current = next;
  }
#else
  int vacant = (STAGES - 1) * STAGE;
  NO_UNROLL for (int step = 0; step < depth.steps; ++step) {
    AWAIT_COPIES(STAGES - 2);
    barrier(CLK_LOCAL_MEM_FENCE);
    LoadFactors(stages + current, rows, weights, 0, &first);
    Fetch(tile, depth, window, input, corners, step + STAGES - 1, stages + vacant);
    Multiply(&first, sums);
    LoadFactors(stages + current, rows, weights, 1, &second);
    Multiply(&second, sums);
    vacant = current;
    current = current == (STAGES - 1) * STAGE ? 0 : current + STAGE;
  }
#endif
  StoreSums(TargetOf(params), tile, tile.row + warp_row + lane / 4,
            tile.column + warp_column + lane % 4 * 4, sums);
  AWAIT_COPIES(0);
}
