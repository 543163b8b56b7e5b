// The matrix product on tensor cores for weights three taps wide, where the output is as wide as
// the input. The three taps then read the same rows, shifted by one, so these are fetched only
// once: what bounds conv_product_mma is the second-level cache.
//
// Options: those of lib/conv_mma.h. The input is PACKED, with a whole step in each block.
#include "kernels/lib/conv_mma.h"

#define TAPS 3
// A buffer has the tile's rows with one more on each side, and then a row of zeros for the padding.
#define ZERO_ROW (ROWS + 2)
#define ROW_BUFFER ((ZERO_ROW + 2) * kStepChunks)
#define WEIGHT_BUFFER (COLUMNS * kStepChunks)
#define FETCHED_ROWS (ROWS * kStepChunks / GROUP + 1)

// What the middle tap of three steps reads.
INLINE void FetchRows(Tile tile, ConvDepth depth, ConvWindow window, ImageLayout input,
                      const Corner corners[FETCHED_ROWS], int first_step, local uint4* to) {
  const Reach reach =
      ReachOf(depth, window, input, (first_step + 1) * kStepChunks + THREAD % kStepChunks, CHUNK);
  to += PlaceOfChunk(THREAD / kStepChunks, THREAD % kStepChunks);
  UNROLL for (int i = 0; i < FETCHED_ROWS; ++i) {
    if (i + 1 == FETCHED_ROWS && THREAD >= 2 * kStepChunks) return;
    StartCopy(LocalAddress(to + i * GROUP), tile.input + corners[i].offset + reach.offset,
              Exists(input, corners[i], reach));
  }
}

// Bit TAPS * block + tap is set where this lane's row of that block reads the padding.
INLINE uint PaddedTaps(global const ConvProductParams* params, Tile tile) {
  uint taps = 0;
  UNROLL for (int i = 0; i < DOWN; ++i) {
    uint row = tile.row + LaneRow() + 16 * i;
    const uint x = TakeDigit(&row, params->output_width);
    taps |= ((x == 0 ? 1 : 0) | (x + 1 == params->output.width ? 4 : 0)) << TAPS * i;
  }
  return taps;
}

INLINE void LoadFactors(local const uint4* rows, local const uint4* weights, uint padded_taps,
                        int tap, int part, Factors* to) {
  LoadWeights(weights + tap * WEIGHT_BUFFER + LaneWeights(), part, to);
  const int place = PlaceOfChunk(LaneRow() + tap, THREAD % 32 / 16) ^ 2 * part;
  UNROLL for (int i = 0; i < DOWN; ++i) {
    const bool padded = tap != 1 && (padded_taps >> (TAPS * i + tap) & 1) != 0;
    to->rows[i] = LoadMatrices(
        LocalAddress(rows + (padded ? ZERO_ROW * kStepChunks : place + i * 16 * kStepChunks)));
  }
}

KERNEL(conv_shifted_mma) {
  local uint4 rows[2 * ROW_BUFFER] __attribute__((aligned(128)));
  local uint4 weights[TAPS * WEIGHT_BUFFER] __attribute__((aligned(128)));
  FIND_ROW(ConvProductParams);
  const Tile tile =
      FindTile(params, group, ROWS, COLUMNS, OPERAND(0), OPERAND(1), OPERAND(2), OPERAND(3));
  const ConvDepth depth = params->depth;
  const ConvWindow window = params->window;
  const ImageLayout input = params->input;
  Corner corners[FETCHED_ROWS];
  UNROLL for (int i = 0; i < FETCHED_ROWS; ++i) {
    corners[i] = CornerOf(params, max(tile.row - 1 + (i * GROUP + ITEM) / kStepChunks, 0));
  }
  UNROLL for (int tap = 0; tap < TAPS; ++tap) {
    if (tap == 0) FetchRows(tile, depth, window, input, corners, 0, rows);
    if (tap == TAPS - 1) FetchRows(tile, depth, window, input, corners, TAPS, rows + ROW_BUFFER);
    FetchWeights(tile, depth.steps, tap, weights + tap * WEIGHT_BUFFER);
    CloseCopies();
  }
  if (THREAD < 2) rows[THREAD * ROW_BUFFER + ZERO_ROW * kStepChunks] = 0;
  const uint padded_taps = PaddedTaps(params, tile);
  float4 sums[DOWN][2 * ACROSS];
  UNROLL for (int i = 0; i < DOWN * 2 * ACROSS; ++i) sums[i % DOWN][i / DOWN] = 0;

  // Each half of a step is loaded while the half before is multiplied.
  Factors first, second;
  int current = 0;
  AWAIT_COPIES(TAPS - 1);
  barrier(CLK_LOCAL_MEM_FENCE);
  LoadFactors(rows, weights, padded_taps, 0, 0, &first);
  NO_UNROLL for (int step = 0; step < depth.steps; step += TAPS) {
    UNROLL for (int tap = 0; tap < TAPS; ++tap) {
      const int next = tap == TAPS - 1 ? ROW_BUFFER - current : current;
      LoadFactors(rows + current, weights, padded_taps, tap, 1, &second);
      Multiply(&first, sums);
      AWAIT_COPIES(TAPS - 2);
      barrier(CLK_LOCAL_MEM_FENCE);
      LoadFactors(rows + next, weights, padded_taps, (tap + 1) % TAPS, 0, &first);
      FetchWeights(tile, depth.steps, step + tap + TAPS, weights + tap * WEIGHT_BUFFER);
      if (tap == TAPS - 1)
        FetchRows(tile, depth, window, input, corners, step + 2 * TAPS, rows + current);
      CloseCopies();
      Multiply(&second, sums);
      current = next;
    }
  }
  StoreSums(TargetOf(params, tile, PROGRAM), tile, sums);
  AWAIT_COPIES(0);
}
