// Otsu's threshold of each histogram: the lowest level that makes the variance between the two
// classes largest. It compares whole numbers, since neighbouring levels can be closer than a float
// can tell. A work-group takes one histogram, and a work-item one level.
//
// Operands: the thresholds, as UINT8; the counts, as INT32 [histograms, 256].
#include "kernels/lib/params.h"

// Also GROUP.
enum { kOtsuLevels = 256 };

typedef struct {
  long pixels;
} OtsuParams;

#ifdef __OPENCL_VERSION__
#include "kernels/lib/batch.h"

// Of a wide number, lowest first. Under 2^31 pixels, no product here needs more.
enum { kWords = 7 };

INLINE void MultiplyBy(uint* number, ulong factor) {
  uint product[kWords] = {0};
  UNROLL for (int j = 0; j < 2; ++j) {
    ulong carry = 0;
    UNROLL for (int i = 0; i + j < kWords; ++i) {
      carry += (ulong)number[i] * (uint)(factor >> 32 * j) + product[i + j];
      product[i + j] = (uint)carry;
      carry >>= 32;
    }
  }
  UNROLL for (int i = 0; i < kWords; ++i) number[i] = product[i];
}

// Adds `sign` times `term`.
INLINE void Add(uint* number, const uint* term, int sign) {
  long carry = 0;
  UNROLL for (int i = 0; i < kWords; ++i) {
    carry += number[i] + sign * (long)term[i];
    number[i] = (uint)carry;
    carry >>= 32;
  }
}

// The pixels up to a level and above it: how many, and the sum of their levels.
typedef struct {
  ulong counts[2];
  ulong sums[2];
} Classes;

INLINE Classes ClassesAt(local const uint* counts, local const ulong* sums, int level) {
  enum { kLast = kOtsuLevels - 1 };
  const Classes classes = {{counts[level], counts[kLast] - counts[level]},
                           {sums[level], sums[kLast] - sums[level]}};
  return classes;
}

// The variance grows with sums[0]^2 / counts[0] + sums[1]^2 / counts[1]. This adds `sign` times
// that, over the denominator that it has in common with `other`.
INLINE void AddScore(uint* total, const Classes* own, const Classes* other, int sign) {
  UNROLL for (int k = 0; k < 2; ++k) {
    uint term[kWords] = {(uint)own->sums[k], (uint)(own->sums[k] >> 32)};
    MultiplyBy(term, own->sums[k]);
    MultiplyBy(term, own->counts[1 - k]);
    MultiplyBy(term, other->counts[0] * other->counts[1]);
    Add(total, term, sign);
  }
}

// A level with an empty class beats none, and every other beats it.
INLINE bool Beats(const Classes* challenger, const Classes* holder) {
  if (challenger->counts[0] * challenger->counts[1] == 0) return false;
  if (holder->counts[0] * holder->counts[1] == 0) return true;
  uint lead[kWords] = {0};
  AddScore(lead, holder, challenger, 1);
  AddScore(lead, challenger, holder, -1);
  return (int)lead[kWords - 1] < 0;
}

KERNEL(otsu) {
  local uint counts[kOtsuLevels];
  local ulong sums[kOtsuLevels];
  local int winners[kOtsuLevels];
  FIND_ROW(OtsuParams);
  uint count = ((global const uint*)OPERAND(1))[(long)group * kOtsuLevels + ITEM];
  ulong sum = (ulong)count * ITEM;
  // Both become totals up to the work-item's level.
  NO_UNROLL for (int gap = 1; gap <= kOtsuLevels; gap *= 2) {
    counts[ITEM] = count;
    sums[ITEM] = sum;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (ITEM >= gap) {
      count += counts[ITEM - gap];
      sum += sums[ITEM - gap];
    }
    barrier(CLK_LOCAL_MEM_FENCE);
  }
  winners[ITEM] = ITEM;
  NO_UNROLL for (int gap = 1; gap < kOtsuLevels; gap *= 2) {
    barrier(CLK_LOCAL_MEM_FENCE);
    const int first = 2 * gap * ITEM;
    if (first < kOtsuLevels) {
      const Classes holder = ClassesAt(counts, sums, winners[first]);
      const Classes challenger = ClassesAt(counts, sums, winners[first + gap]);
      if (Beats(&challenger, &holder)) winners[first] = winners[first + gap];
    }
  }
  if (ITEM == 0) OPERAND(0)[group] = (uchar)winners[0];
}

#endif
