// F(4x4,3x3) in one launch on NVIDIA's tensor cores, with FLOAT32's accuracy. Transformed tiles and
// their products never leave the work-group, which computes kFusedTiles tiles of one panel.
//
// For each step of 16 channels, a work-item transforms one channel of one tile into local memory.
// Each warp then multiplies its own points by weights that it reads straight into registers.
//
// Operands: output, input, packed weights, bias. Options: those of lib/winograd_tiles.h, with TILE
// 4 and one lane.
#include "kernels/lib/winograd_tiles.h"

enum { kFusedTiles = 16, kFusedGroup = 384 };

typedef struct {
  WinogradParams input;
  WinogradParams output;
  Divisor panels;
  int steps;
  int planar;
} WinogradFusedParams;

#ifdef __OPENCL_VERSION__
#include "kernels/lib/mma.h"

#define POINTS (SPAN * SPAN)
#define OWN_POINTS (POINTS / (kFusedGroup / 32))
#define STEP_CHANNELS (4 * kStepChunks)
#define POINT_FLOATS (kFusedTiles * STEP_CHANNELS)
// Blocks of eight columns: in a panel, and read at once.
#define BLOCKS (kPanel / 8)
#define BATCH 2

// Where a transformed value lies among those of its point. The order of a sum's terms is free, so
// lane i takes chunk i % 4 of tiles i / 4 and i / 4 + 8, as one float4 for each half of the chunk.
// The second halves are swapped in pairs, to lie in other banks.
INLINE uint PlaceOfFactor(uint tile, uint channel) {
  const uint part = channel / 2 % 2;
  return part * 128 + (tile % 8 ^ part) * 16 + channel / 4 * 4 + channel % 2 * 2 + tile / 8;
}

// Half a step of a batch. The sums stay in the tensor cores, which cut them off instead of
// rounding; that is why this kernel is for few channels.
INLINE void MultiplyBatch(uint4 tiles, const uint4 batch[BATCH], int part, float4 sums[BATCH]) {
  UNROLL for (int term = 0; term < 3; ++term) {
    UNROLL for (int j = 0; j < BATCH; ++j) {
      const uint4 weights = term == 1 ? LowPart(batch[j]) : HighPart(batch[j]);
      sums[j] = MultiplyTf32(term == 0 ? LowPart(tiles) : HighPart(tiles),
                             part == 0 ? weights.lo : weights.hi, sums[j]);
    }
  }
}

INLINE void ReadBatch(global const uint4* weights, int point_chunks, int block,
                      uint4 batch[BATCH]) {
  UNROLL for (int j = 0; j < BATCH; ++j) {
    batch[j] = LoadInOrder(weights + block / BLOCKS * point_chunks + (block % BLOCKS + j) * 8);
  }
}

// One step of a warp's points. `next` has the first batch of weights.
INLINE void MultiplyStep(local const uint4* factors, uint lane, global const uint4* weights,
                         int point_chunks, uint4 next[BATCH], float4 sums[OWN_POINTS * BLOCKS]) {
  uint4 first, second;
  UNROLL for (int block = 0; block < OWN_POINTS * BLOCKS; block += BATCH) {
    uint4 batch[BATCH];
    UNROLL for (int j = 0; j < BATCH; ++j) batch[j] = next[j];
    if (block + BATCH < OWN_POINTS * BLOCKS) ReadBatch(weights, point_chunks, block + BATCH, next);
    if (block % BLOCKS == 0) {
      first = factors[block / BLOCKS * (POINT_FLOATS / 4) + lane];
      second = factors[block / BLOCKS * (POINT_FLOATS / 4) + 32 + (lane ^ 4)];
    }
    PinLoads();
    MultiplyBatch(first, batch, 0, sums + block);
    MultiplyBatch(second, batch, 1, sums + block);
  }
}

KERNEL(winograd_fused_mma) {
  local float4 buffer[POINTS * POINT_FLOATS / 4];
  FIND_ROW(WinogradFusedParams);
  const int panel = TakeDigit(&group, params->panels);
  const uint item = ITEM;
  const uint lane = item % 32;
  const uint first_point = item / 32 * OWN_POINTS;
  local float4* const own_points = buffer + first_point * (POINT_FLOATS / 4);
  // For the transforms. Planes are best read along their rows, a few at a time.
  const uint tile = params->planar ? item / 8 % kFusedTiles : item / 32 % 8 + lane / 16 * 8;
  const uint channel = params->planar ? item % 8 + item / 128 * 8 : item % STEP_CHANNELS;
  const bool transforms = item < POINT_FLOATS && group * kFusedTiles + tile < params->input.tiles;

  const int point_chunks = (int)params->panels.size * params->steps * (kStepChunks * kPanel);
  global const uint4* weights = (global const uint4*)OPERAND(2) + (long)first_point * point_chunks +
                                (panel * params->steps * kStepChunks + lane % 4) * kPanel +
                                lane / 4;
  float4 sums[OWN_POINTS * BLOCKS];
  UNROLL for (int i = 0; i < OWN_POINTS * BLOCKS; ++i) sums[i] = 0;

  // A tile past the last multiplies whatever is in local memory, and nothing reads its sums.
  NO_UNROLL for (int step = 0; step < params->steps; ++step) {
    if (transforms) {
      float points[POINTS];
      const TilePlace place =
          PlaceOfTile(&params->input, group * kFusedTiles + tile, step * STEP_CHANNELS + channel);
      ReadTile(&params->input, place, OPERAND(1), points);
      local float* const to = (local float*)buffer + PlaceOfFactor(tile, channel);
      UNROLL for (int i = 0; i < POINTS; ++i) to[i * POINT_FLOATS] = points[i];
    }
    uint4 next[BATCH];
    ReadBatch(weights, point_chunks, 0, next);
    barrier(CLK_LOCAL_MEM_FENCE);
    MultiplyStep((local const uint4*)own_points, lane, weights, point_chunks, next, sums);
    weights += kStepChunks * kPanel;
    barrier(CLK_LOCAL_MEM_FENCE);
  }

  // The sums go back through local memory as [point][tile][column], 16 columns at a time.
  const uint out_tile = params->planar ? tile : item / STEP_CHANNELS;
  NO_UNROLL for (int first = 0; first < kPanel; first += STEP_CHANNELS) {
    UNROLL for (int i = 0; i < OWN_POINTS; ++i) {
      float4* const own = sums + i * BLOCKS;
      own_points[i * (POINT_FLOATS / 4) + lane] = (float4)(own[0].lo, own[1].lo);
      own_points[i * (POINT_FLOATS / 4) + 32 + lane] = (float4)(own[0].hi, own[1].hi);
      UNROLL for (int j = 0; j < BLOCKS - 2; ++j) own[j] = own[j + 2];
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    const int column = panel * kPanel + first + channel;
    if (item < POINT_FLOATS && group * kFusedTiles + out_tile < params->output.tiles &&
        column < params->output.channels) {
      local const float* const from =
          (local const float*)buffer + out_tile * STEP_CHANNELS + channel;
      float points[POINTS];
      UNROLL for (int i = 0; i < POINTS; ++i) points[i] = from[i * POINT_FLOATS];
      const TilePlace place = PlaceOfTile(&params->output, group * kFusedTiles + out_tile, column);
      WriteTile(&params->output, place, points, OPERAND(3), OPERAND(0), PROGRAM);
    }
    barrier(CLK_LOCAL_MEM_FENCE);
  }
}

#endif
