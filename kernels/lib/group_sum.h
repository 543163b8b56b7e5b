// Running sums over a work-group, whose size is a multiple of 8.
#pragma once

#include "kernels/lib/batch.h"

enum { kTeam = 8, kGroupSumWords = GROUP + GROUP / kTeam + 1 };

// `counts` has each work-item's, then each team's, then the sum of all. Gives the sum of those
// before this work-item. All call it.
INLINE uint SumBefore(uint count, local uint* counts) {
  counts[ITEM] = count;
  barrier(CLK_LOCAL_MEM_FENCE);
  uint sum = 0;
  UNROLL for (int i = 0; i < kTeam - 1; ++i) {
    sum += i < ITEM % kTeam ? counts[ITEM / kTeam * kTeam + i] : 0;
  }
  if (ITEM % kTeam == kTeam - 1) counts[GROUP + ITEM / kTeam] = sum + count;
  barrier(CLK_LOCAL_MEM_FENCE);
  if (ITEM == 0) {
    uint total = 0;
    UNROLL for (int team = 0; team < GROUP / kTeam; ++team) {
      const uint own = counts[GROUP + team];
      counts[GROUP + team] = total;
      total += own;
    }
    counts[GROUP + GROUP / kTeam] = total;
  }
  barrier(CLK_LOCAL_MEM_FENCE);
  return sum + counts[GROUP + ITEM / kTeam];
}

// After SumBefore(), and before the next.
INLINE uint SumOfAll(local const uint* counts) { return counts[kGroupSumWords - 1]; }
