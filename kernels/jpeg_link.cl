// JPEG, second launch, with one work-group an image: makes each span agree with the one before, and
// then replaces each subsequence's tally by the sum of those before it. Sets the status.
//
// Operands: the subsequences, the scan, its JpegCodes, the status.
#include "kernels/lib/jpeg_scan.h"

#ifdef __OPENCL_VERSION__

enum { kTurnsToStart = 8 };

// Carries `state` through subsequences [first, end), which are whole spans. Returns the turns that
// it took, and stops once they are over `most`.
INLINE uint Repair(global const JpegScan* scan, global const uchar* bytes,
                   local const JpegCodes* codes, global JpegSubsequence* subsequences, uint first,
                   uint end, uint state, uint most) {
  uint turns = 0;
  for (uint index = first; index < end && turns <= most;) {
    if (subsequences[index].entry != state) {
      state = Survey(scan, bytes, codes, false, 0, index, state, subsequences + index);
      turns += subsequences[index++].turns + kTurnsToStart;
    } else {
      // The rest of the span follows from this one.
      index = min((index / scan->span + 1) * scan->span, end);
      state = subsequences[index - 1].exit;
    }
  }
  return turns;
}

KERNEL(jpeg_link) {
  FIND_ROW(JpegScan);
  local uint4 code_vectors[kCodeVectors];
  local JpegTally sums[GROUP];
  // Turns in a row, by the slowest work-item of each round.
  local uint delay;
  local const JpegCodes* const codes = CopyCodes(CONSTANT(2), code_vectors);
  if (ITEM == 0) delay = 0;
  barrier(CLK_LOCAL_MEM_FENCE);

  global JpegSubsequence* const subsequences = (global JpegSubsequence*)OPERAND(0);
  const uint count = params->subsequences;
  const uint spans_each = (count + params->span * GROUP - 1) / (params->span * GROUP);
  const uint patience = params->patience * spans_each;
  const uint first = min(ITEM * spans_each * params->span, count);
  const uint end = min(first + spans_each * params->span, count);
  uint earlier_delay;
  do {
    earlier_delay = delay;
    const uint state = first > 0 ? subsequences[first - 1].exit : 0;
    barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
    const uint turns = Repair(params, OPERAND(1), codes, subsequences, first, end, state,
                              patience - earlier_delay);
    if (turns > 0) atomic_max(&delay, earlier_delay + turns);
    barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
  } while (delay > earlier_delay && delay <= patience);

  const uint each = (count + GROUP - 1) / GROUP;
  const uint own_first = min(ITEM * each, count);
  const uint own_end = min(own_first + each, count);
  JpegTally sum = {0};
  for (uint i = own_first; i < own_end; ++i) ADD_TALLY(sum, subsequences[i].tally);
  COPY_TALLY(sums[ITEM], sum);
  barrier(CLK_LOCAL_MEM_FENCE);

  const bool out_of_step = delay > patience;
  JpegTally before = {0};
  // With every block counted as done, the next launch writes nothing.
  if (out_of_step) before.blocks = params->blocks;
  for (int i = 0; i < ITEM; ++i) ADD_TALLY(before, sums[i]);
  for (uint i = own_first; i < own_end; ++i) {
    JpegTally own;
    COPY_TALLY(own, subsequences[i].tally);
    COPY_TALLY(subsequences[i].tally, before);
    ADD_TALLY(before, own);
  }
  if (ITEM == GROUP - 1) {
    const bool cut_short = before.blocks < params->blocks;
    *(global uint*)OPERAND(3) = out_of_step ? kJpegOutOfStep : cut_short ? kJpegDamaged : 0;
  }
}

#endif
