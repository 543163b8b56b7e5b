// What a part of a JPEG scan adds to the count of blocks and to the DC coefficients.
#pragma once

#include "kernels/lib/params.h"

// It starts again at each restart marker.
typedef struct {
  // The sums of each component's DC differences.
  uint dc0;
  uint dc1;
  uint dc2;
  // With kRestarted it counts from the start of the scan.
  uint blocks;
} JpegTally;

#ifdef __OPENCL_VERSION__
#include "kernels/lib/batch.h"

#define kRestarted 0x80000000U

// In memory a tally is a vector.
INLINE JpegTally TallyOf(uint4 packed) {
  const JpegTally tally = {packed.x, packed.y, packed.z, packed.w};
  return tally;
}

INLINE uint4 Packed(const JpegTally* tally) {
  return (uint4)(tally->dc0, tally->dc1, tally->dc2, tally->blocks);
}

INLINE void AddTally(JpegTally* sum, uint4 more) {
  const uint kept = more.w >= kRestarted ? 0 : 1;
  sum->dc0 = sum->dc0 * kept + more.x;
  sum->dc1 = sum->dc1 * kept + more.y;
  sum->dc2 = sum->dc2 * kept + more.z;
  sum->blocks = sum->blocks * kept + more.w;
}

enum { kTallyTeam = 8, kTallyTeams = GROUP / kTallyTeam };

// Each work-item has put its tally in `tallies`. Adds those before this work-item's to `sum`. All
// call it.
INLINE void AddEarlierTallies(local const uint4* tallies, local uint4* teams, JpegTally* sum) {
  barrier(CLK_LOCAL_MEM_FENCE);
  if (ITEM < kTallyTeams) {
    JpegTally team = {0};
    UNROLL for (int i = 0; i < kTallyTeam; ++i) AddTally(&team, tallies[ITEM * kTallyTeam + i]);
    teams[ITEM] = Packed(&team);
  }
  barrier(CLK_LOCAL_MEM_FENCE);
  for (int i = 0; i < ITEM / kTallyTeam; ++i) AddTally(sum, teams[i]);
  for (int i = ITEM / kTallyTeam * kTallyTeam; i < ITEM; ++i) AddTally(sum, tallies[i]);
}

#endif
