// The matrix product of lib/conv.h on NVIDIA's tensor cores, through STAGES buffers of local
// memory.
//
// Options: those of lib/conv_mma.h; STAGES; EARLY_LOADS, which spends registers so that a warp need
// not rely on others to hide its waits.
#include "kernels/lib/conv_mma.h"

// A stage is a step's rows and then its weights, in chunks.
#define STAGE_ROWS (ROWS * kStepChunks)
#define STAGE (STAGE_ROWS + COLUMNS * kStepChunks)
#define FETCHED_ROWS (STAGE_ROWS / GROUP)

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
  FetchWeights(tile, depth.steps, step, stage + STAGE_ROWS);
  CloseCopies();
}

// `rows` and `weights` are this lane's places in a stage, for the first half.
INLINE void LoadFactors(local const uint4* stage, int rows, int weights, int part, Factors* to) {
  LoadWeights(stage + STAGE_ROWS + weights, part, to);
  UNROLL for (int i = 0; i < DOWN; ++i) {
    to->rows[i] = LoadMatrices(LocalAddress(stage + (rows ^ 2 * part) + i * 16 * kStepChunks));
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

  const int rows = PlaceOfChunk(LaneRow(), THREAD % 32 / 16);
  const int weights = LaneWeights();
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
  StoreSums(TargetOf(params, tile, PROGRAM), tile, sums);
  AWAIT_COPIES(0);
}
