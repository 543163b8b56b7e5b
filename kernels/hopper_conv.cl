// A convolution by Hopper's asynchronous matrix products. A work-group computes one tile of
// lib/hopper_tile.h, with a panel of weights as the rows of each product and pixels as its columns.
// While it fetches or stores, another on the same compute unit keeps the tensor cores busy.
//
// Operands: output, input, packed weights, bias.
// Options: those of lib/hopper_pixels.h and lib/hopper_stores.h; PIXEL_BLOCKS, the buffers for
// pixels; LOCAL_KIB, which the weights' stages fill up; SHARERS, how many requests' tiles a
// work-group may compute with one fetch of the weights.
#include "kernels/lib/hopper_tile.h"

#ifdef __OPENCL_VERSION__
#include "kernels/lib/hopper_pixels.h"
#include "kernels/lib/hopper_stores.h"

#define LARGER(a, b) ((a) > (b) ? (a) : (b))
#define SMALLER(a, b) ((a) < (b) ? (a) : (b))

enum {
  // In chunks.
  kPixelRoom = SHARERS * PIXEL_BLOCKS * PIXEL_BLOCK,
  kFittingStages = (LOCAL_KIB * 64 - kPixelRoom) / WEIGHT_STAGE,
  kStages = FOLDED ? 1 : SMALLER(LARGER(kFittingStages, 2), 8),
  // Finished sums take the place of both.
  kRoom = LARGER(kPixelRoom + kStages * WEIGHT_STAGE, SHARERS* STAGED_TILE),
  // With three buffers or more, one is kept for the products that may still be running. With fewer
  // there are as many as blocks.
  kBlocksAhead = PIXEL_BLOCKS > 2 ? PIXEL_BLOCKS - 1 : PIXEL_BLOCKS,
};

#include "kernels/lib/hopper_ring.h"

// Starts the products of one stage. `weights` and `pixels` are in chunks.
INLINE void MultiplyStage(uint weights, uint pixels, int first_tap, float* sums) {
  UNROLL for (int i = 0; i < STAGE_TAPS * CHUNKS; i += 2) {
    const int tap = first_tap + i / CHUNKS;
    const int shift =
        FOLDED ? tap * POSITIONS_ACROSS : tap / WINDOW * POSITIONS_ACROSS + tap % WINDOW;
    // The small terms come first.
    UNROLL for (int term = PARTS == 2 ? 0 : 2; term < 3; ++term) {
      const int weight_chunk = (i / CHUNKS * STORED_PARTS + (term == 0)) * CHUNKS + i % CHUNKS;
      const int pixel_chunk = (term == 1) * PIXEL_PART + shift * CHUNKS + i % CHUNKS;
      const ulong a = FactorAt(weights + 8 * weight_chunk, 8, EIGHT_COLUMNS);
      const ulong b = SwizzledFactorAt(pixels + pixel_chunk, CHUNKS, STRIDE * ROW_CHUNKS);
      if (PARTS == 2 && first_tap + i + term == 0) {
        SetToProduct(a, b, sums);
      } else {
        AddProduct(a, b, sums);
      }
    }
  }
}

// One request's tile, from its first fetch until its sums are complete.
typedef struct {
  Tile tile;
  Reader reader;
#if !COPIED
  Fetched fetched;
#endif
} Task;

#define EACH_TASK UNROLL for (int t = 0; t < count; ++t)
#define EACH_SUM UNROLL for (int i = 0; i < SUMS; ++i)
#define PIXELS_OF(t, block) (room + ((t)*PIXEL_BLOCKS + (uint)(block) % PIXEL_BLOCKS) * PIXEL_BLOCK)

// Here and below, `count` is a constant, and that many requests have the same weights.
INLINE void FetchBlock(local const Request* requests, Task* tasks, int count, int block,
                       local uint4* room) {
  if (block < (FOLDED ? 1 : requests->params.blocks)) {
#if COPIED
    EACH_TASK StartPixels(&requests[t].params, &tasks[t].reader, block, PIXELS_OF(t, block));
#else
    EACH_TASK FetchPixels(&requests[t].params, &tasks[t].reader, block, &tasks[t].fetched);
#endif
  }
  if (COPIED) CloseCopies();
}

// Starts the products of one block, which is in local memory.
INLINE void MultiplyBlock(local const Request* requests, Task* tasks, int count, int block,
                          Ring* ring, local uint4* room, float sums[SHARERS][SUMS]) {
  UNROLL for (int stage = 0; stage < BLOCK_STAGES; ++stage) {
    AwaitBulkCopy(ring->arrivals + 8 * ring->current, ring->parity);
    OpenProducts();
    EACH_TASK {
      MultiplyStage(LocalAddress(room + kPixelRoom) / 16 + ring->current * WEIGHT_STAGE,
                    LocalAddress(PIXELS_OF(t, block)) / 16, stage * STAGE_TAPS, sums[t]);
    }
    CloseProducts();
    if (COPIED && PIXEL_BLOCKS > 2 && stage == 0 && block > 0) {
      FetchBlock(requests, tasks, count, block + kBlocksAhead - 1, room);
    }
    TurnRing(ring);
  }
}

// The loops below test at their end. If the compiler cannot tell that there is a block, it runs the
// products one at a time.
INLINE void AddUp(local const Request* requests, Task* tasks, int count, Ring* ring,
                  local uint4* room, local uint* tops, float sums[SHARERS][SUMS]) {
  const int blocks = FOLDED ? 1 : requests->params.blocks;
  float2 biases[SHARERS];
  EACH_TASK biases[t] = BiasOf(requests + t, tasks[t].tile);
  int block = 0;
#if COPIED
  EACH_TASK EACH_SUM sums[t][i] = LANE_OF_SUM(biases[t], i);
  EACH_TASK PinSums(sums[t]);
  NO_UNROLL do {
    AWAIT_COPIES(PIXEL_BLOCKS > 2 ? kBlocksAhead - 2 : 0);
    PublishStores();
    barrier(CLK_LOCAL_MEM_FENCE);
    MultiplyBlock(requests, tasks, count, block, ring, room, sums);
  }
  while (++block < blocks)
    ;
  AWAIT_PRODUCTS(0);
  EACH_TASK PinSums(sums[t]);
#else
  // Tensor cores cut their sums off instead of rounding. So with two parts they add up only one
  // block, at its own scale. With one, the scale follows the largest block so far.
  float block_sums[SHARERS][SUMS];
  uint exponents[SHARERS];
  EACH_TASK exponents[t] = StorePixels(&tasks[t].fetched, 0, tops + t * WARPS, PIXELS_OF(t, 0));
  PublishStores();  // Before the next loads, which it would wait for.
  FetchBlock(requests, tasks, count, 1, room);
  EACH_TASK EACH_SUM sums[t][i] = PARTS == 1 ? 0 : LANE_OF_SUM(biases[t], i);
  NO_UNROLL do {
    EACH_TASK if (PARTS < 2) PinSums(sums[t]);
    barrier(CLK_LOCAL_MEM_FENCE);
    MultiplyBlock(requests, tasks, count, block, ring, room, PARTS == 2 ? block_sums : sums);
    uint used[SHARERS];
    EACH_TASK used[t] = exponents[t];
    if (block + 1 < blocks) {
      EACH_TASK exponents[t] = StorePixels(&tasks[t].fetched, PARTS == 1 ? used[t] : 0,
                                           tops + t * WARPS, PIXELS_OF(t, block + 1));
      PublishStores();
    }
    FetchBlock(requests, tasks, count, block + 2, room);
    AWAIT_PRODUCTS(0);
    EACH_TASK {
      PinSums(PARTS == 2 ? block_sums[t] : sums[t]);
      if (PARTS == 2) {
        EACH_SUM sums[t][i] = fma(block_sums[t][i], ScaleOfSums(used[t]), sums[t][i]);
      } else if (exponents[t] != used[t]) {
        EACH_SUM sums[t][i] *= ScaleBetween(used[t], exponents[t]);
      }
    }
  }
  while (++block < blocks)
    ;
  EACH_TASK if (PARTS == 1) {
    EACH_SUM sums[t][i] = fma(sums[t][i], ScaleOfSums(exponents[t]), LANE_OF_SUM(biases[t], i));
  }
#endif
}

INLINE void Convolve(local const Request* requests, int count, uint index, Ring* ring,
                     local uint4* room, local uint* tops) {
  Task tasks[SHARERS];
  EACH_TASK tasks[t].tile = FindTile(&requests[t].params, index);
  EACH_TASK PlaceReader(requests + t, tasks[t].tile, &tasks[t].reader);
  FetchBlock(requests, tasks, count, 0, room);
  FillRing(ring, requests, tasks->tile);
  NO_UNROLL for (int block = 1; COPIED && block < kBlocksAhead; ++block) {
    FetchBlock(requests, tasks, count, block, room);
  }
  float sums[SHARERS][SUMS];
  AddUp(requests, tasks, count, ring, room, tops, sums);

  Program programs[SHARERS];
#if STEPS
  EACH_TASK programs[t] = LoadProgram(requests[t].program, requests[t].tensor, requests[t].output);
#endif
  barrier(CLK_LOCAL_MEM_FENCE);
  EACH_TASK StageSums(sums[t], room + t * STAGED_TILE);
  barrier(CLK_LOCAL_MEM_FENCE);
  EACH_TASK StoreTile(requests + t, tasks[t].tile, programs[t], room + t * STAGED_TILE);
}

// For the row of `operands`.
#define COPY_REQUEST(to)                                                     \
  if (THREAD < sizeof(HopperConvParams) / 8) {                               \
    ((local ulong*)&(to)->params)[THREAD] = operands[kRowOperands + THREAD]; \
  } else if (THREAD == GROUP - 1) {                                          \
    (to)->output = OPERAND(0);                                               \
    (to)->input = OPERAND(1);                                                \
    (to)->weights = OPERAND(2);                                              \
    (to)->bias = OPERAND(3);                                                 \
    (to)->program = CONSTANT(kProgramOperand);                               \
    (to)->tensor = OPERAND(kTensorOperand);                                  \
  }

KERNEL(hopper_conv) {
  local uint4 room[kRoom] __attribute__((aligned(1024)));
  local Request requests[SHARERS];
  local ulong arrivals[WARPS * kStages];
  local uint tops[SHARERS * WARPS];
  FIND_ROW(HopperConvParams);
  Ring ring = NewRing(room + kPixelRoom, arrivals);
  PublishStores();
#if SHARERS > 1
  // Where SHARERS rows in a run have this tile and the same weights, one of them computes it for
  // all.
  global const uchar* const table = tables + table_offset;
  global const uint* const ends = (global const uint*)table;
  const uint own = IndexOfRow(table, row_count, sizeof(HopperConvParams), operands);
  const uint first = own - own % SHARERS;
  bool shared = first + SHARERS <= row_count && ends[row_count - 1] >= params->least_shared_groups;
  UNROLL for (uint row = first; row < first + SHARERS; ++row) {
    shared = shared && group < ends[row] - (row > 0 ? ends[row - 1] : 0) &&
             RowAt(table, row_count, sizeof(HopperConvParams), row)[2] == operands[2];
  }
  if (shared) {
    if (own - first != group % SHARERS) return;
    UNROLL for (int t = 0; t < SHARERS; ++t) {
      global const ulong* const operands =
          RowAt(table, row_count, sizeof(HopperConvParams), first + t);
      COPY_REQUEST(requests + t);
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    Convolve(requests, SHARERS, group, &ring, room, tops);
    return;
  }
#endif
  COPY_REQUEST(requests);
  barrier(CLK_LOCAL_MEM_FENCE);
  Convolve(requests, 1, group, &ring, room, tops);
}

#endif
