// The stencil for medians of 3x3 and 5x5, on contiguous pixels of one to four channels. A work-item
// goes down one element's column. It sorts each row of taps once for all the windows that have it,
// and makes two results at a time from the rows that they share.
//
// Operands: those of lib/stencil.h. Options: those of lib/halo_tile.h; SIDE.
// GROUP is a multiple of a tile's elements in one row.
#include "kernels/lib/halo_tile.h"

#ifdef __OPENCL_VERSION__

#define BOX_CHUNKS HALO_CHUNKS(SIDE, SOURCE_BYTES)
#define BOX_PITCH (16 * BOX_CHUNKS)

// Compilers see through these to drop what a network does not need.
INLINE int Lower(int a, int b) { return a < b ? a : b; }
INLINE int Higher(int a, int b) { return a < b ? b : a; }
INLINE int Between(int a, int low, int high) { return Lower(Higher(a, low), high); }
INLINE int MiddleOf(int a, int b, int c) { return Between(a, Lower(b, c), Higher(b, c)); }

INLINE void Order(int* ranks, int i, int j) {
  const int low = Lower(ranks[i], ranks[j]);
  ranks[j] = Higher(ranks[i], ranks[j]);
  ranks[i] = low;
}

INLINE void LoadSortedRow(local const uchar* at, int* row) {
  UNROLL for (int i = 0; i < SIDE; ++i) {
    row[i] = RankOf(SRC, LOAD_BITS(local, SIZE_OF(SRC), at + i * SOURCE_BYTES));
    // The same order and low bits. Compilers would else compare in 16 bits, and pay to convert.
    if (SRC == UINT8) row[i] *= 0x10001;
  }
#if SIDE == 3
  const int all = row[0] ^ row[1] ^ row[2];
  const int low = Lower(Lower(row[0], row[1]), row[2]);
  row[2] = Higher(Higher(row[0], row[1]), row[2]);
  row[1] = all ^ low ^ row[2];
  row[0] = low;
#else
  const int pairs[9][2] = {{0, 3}, {1, 4}, {0, 2}, {1, 3}, {0, 1}, {2, 4}, {1, 2}, {3, 4}, {2, 3}};
  UNROLL for (int i = 0; i < 9; ++i) Order(row, pairs[i][0], pairs[i][1]);
#endif
}

// Batcher's odd-even merge of two sorted lists of `count`, a constant. The padding costs nothing.
enum { kPadded = 16 };
INLINE void Merge(const int* a, const int* b, int count, int* merged) {
  int ranks[2 * kPadded];
  UNROLL for (int i = 0; i < kPadded; ++i) {
    ranks[i] = i < count ? a[i] : INT_MAX;
    ranks[kPadded + i] = i < count ? b[i] : INT_MAX;
    Order(ranks, i, kPadded + i);
  }
  UNROLL for (int level = 1; level <= 4; ++level) {
    const int gap = kPadded >> level;
    UNROLL for (int i = 0; i < 2 * kPadded; ++i) {
      if ((i & gap) != 0 && i + gap < 2 * kPadded) Order(ranks, i, i + gap);
    }
  }
  UNROLL for (int i = 0; i < 2 * kPadded; ++i) {
    if (i < 2 * count) merged[i] = ranks[i];
  }
}

// The median of a window's own sorted row and the rows that it shares.
INLINE int MedianOf(const int* own, const int* shared) {
#if SIDE == 3
  // `shared` has the higher of its rows' lows, their two middles, and the lower of their highs.
  return MiddleOf(Higher(own[0], shared[0]), Between(own[1], shared[1], shared[2]),
                  Lower(own[2], shared[3]));
#else
  // Of the 20 sorted taps in `shared`, only the middle six can be the median.
  int median = shared[12];
  UNROLL for (int i = 0; i < 5; ++i) median = Lower(median, Higher(own[i], shared[11 - i]));
  return median;
#endif
}

// Makes `count` results, or one more if that is odd.
INLINE void FoldColumn(local const uchar* from, local uchar* to, int count) {
  int rows[SIDE + 1][SIDE];
  UNROLL for (int j = 0; j < SIDE - 1; ++j) LoadSortedRow(from + j * BOX_PITCH, rows[j]);
#if SIDE == 5
  int upper[10];
  Merge(rows[1], rows[2], 5, upper);
#endif
  _Pragma("unroll 2") for (int y = 0; y < count; y += 2) {
    UNROLL for (int j = SIDE - 1; j <= SIDE; ++j)
        LoadSortedRow(from + (y + j) * BOX_PITCH, rows[j]);
#if SIDE == 3
    const int shared[4] = {Higher(rows[1][0], rows[2][0]), Lower(rows[1][1], rows[2][1]),
                           Higher(rows[1][1], rows[2][1]), Lower(rows[1][2], rows[2][2])};
#else
    int lower[10];
    int shared[20];
    Merge(rows[3], rows[4], 5, lower);
    Merge(upper, lower, 10, shared);
    UNROLL for (int i = 0; i < 10; ++i) upper[i] = lower[i];
#endif
    UNROLL for (int j = 0; j < 2; ++j) {
      StoreLocalBits(SIZE_OF(OWN), BitsOfRank(OWN, MedianOf(rows[j * SIDE], shared)),
                     to + (y + j) * RESULT_PITCH);
    }
    UNROLL for (int i = 0; i < (SIDE - 1) * SIDE; ++i) {
      rows[i / SIDE][i % SIDE] = rows[i / SIDE + 2][i % SIDE];
    }
  }
}

KERNEL(stencil_median) {
  enum { kColumns = kTileWidth * LANES, kRun = TILE_HEIGHT / (GROUP / kColumns) };
  local uint4 box[BOX_CHUNKS * (TILE_HEIGHT + SIDE - 1)];
  FIND_ROW(StencilParams);
  DECLARE_HALO_TILE(SIDE);
  local const uchar* const boxed = FillHalo(&source, &halo, BOX_CHUNKS, box);
  const int byte = (uint)ITEM % kColumns * SIZE_OF(SRC);
  const int top = (uint)ITEM / kColumns * kRun;
  if (byte < tile.end.x * SOURCE_BYTES) {
    FoldColumn(boxed + (top * BOX_PITCH + byte), results + (top * RESULT_PITCH + byte),
               min(tile.end.y - top, (int)kRun));
  }
  barrier(CLK_LOCAL_MEM_FENCE);
  StoreResults(&tile, results);
}

#endif
