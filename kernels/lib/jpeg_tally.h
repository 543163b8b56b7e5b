// What a part of a JPEG scan adds to the count of blocks and to the DC coefficients.
#pragma once

#include "kernels/lib/params.h"

// It starts again at each restart marker.
typedef struct {
  uint dc[3];
  // With kRestarted it counts from the start of the scan.
  uint blocks;
} JpegTally;

#ifdef __OPENCL_VERSION__
#include "kernels/lib/batch.h"

#define kRestarted 0x80000000U

// In memory a tally is a vector.
INLINE JpegTally TallyOf(uint4 packed) {
  const JpegTally tally = {{packed.x, packed.y, packed.z}, packed.w};
  return tally;
}

INLINE uint4 Packed(const JpegTally* tally) {
  return (uint4)(tally->dc[0], tally->dc[1], tally->dc[2], tally->blocks);
}

INLINE void AddTally(JpegTally* sum, uint4 more) {
  const uint kept = more.w >= kRestarted ? 0 : 1;
  sum->dc[0] = sum->dc[0] * kept + more.x;
  sum->dc[1] = sum->dc[1] * kept + more.y;
  sum->dc[2] = sum->dc[2] * kept + more.z;
  sum->blocks = sum->blocks * kept + more.w;
}

enum { kTallyTeam = 8, kTallyTeams = GROUP / kTallyTeam };

// Each work-item has put its tally in `tallies`. Adds those before this work-item's to `sum`. All
// call it.
INLINE void AddEarlierTallies(local const uint4* tallies, local uint4* teams, JpegTally* sum) {
  barrier(CLK_LOCAL_MEM_FENCE);
  if (ITEM < kTallyTeams) {
    JpegTally team = {{0}};
    UNROLL for (int i = 0; i < kTallyTeam; ++i) AddTally(&team, tallies[ITEM * kTallyTeam + i]);
    teams[ITEM] = Packed(&team);
  }
  barrier(CLK_LOCAL_MEM_FENCE);
  for (int i = 0; i < ITEM / kTallyTeam; ++i) AddTally(sum, teams[i]);
  for (int i = ITEM / kTallyTeam * kTallyTeam; i < ITEM; ++i) AddTally(sum, tallies[i]);
}

#endif
