// JPEG, first launch: makes the subsequences of each work-group's span agree with each other. Each
// starts from a guess, and is decoded again until its entry is the exit of the one before. The
// first work-items lead in from the end of the span before, so that jpeg_link seldom has a join to
// repair. Also clears the coefficients.
//
// Operands: the subsequences, the scan, its JpegCodes, the coefficients.
#include "kernels/lib/jpeg_scan.h"

#ifdef __OPENCL_VERSION__

KERNEL(jpeg_sync) {
  FIND_ROW(JpegScan);
  local uint4 code_vectors[kCodeVectors];
  local ushort leaps[kJpegLeaps];
  local uint exits[GROUP];
  local int rounds_wanted;
  local const JpegCodes* const codes = CopyCodes(CONSTANT(2), code_vectors);
  if (ITEM == 0) rounds_wanted = 1;

  // A block is eight vectors.
  const uint span = params->span;
  const uint spans = (params->subsequences + span - 1) / span;
  const uint share = (params->blocks + spans - 1) / spans * 8;
  const uint share_end = min((group + 1) * share, params->blocks * 8);
  global uint4* const coefficients = (global uint4*)OPERAND(3);
  for (uint i = group * share + ITEM; i < share_end; i += GROUP) coefficients[i] = 0;
  barrier(CLK_LOCAL_MEM_FENCE);
  FindLeaps(codes, leaps);
  barrier(CLK_LOCAL_MEM_FENCE);

  // Before the first span it wraps, and is past the last.
  const uint index = group * span + ITEM - (GROUP - span);
  global JpegSubsequence* const record =
      ITEM >= GROUP - span ? (global JpegSubsequence*)OPERAND(0) + index : 0;
  uint entry = 0;
  bool stale = index < params->subsequences;
  // Round n settles item n at the latest.
  int round = 0;
  do {
    if (stale) exits[ITEM] = Survey(params, OPERAND(1), codes, true, leaps, index, entry, record);
    barrier(CLK_LOCAL_MEM_FENCE);
    ++round;
    stale = ITEM > 0 && index > 0 && index < params->subsequences && exits[ITEM - 1] != entry;
    if (stale) {
      entry = exits[ITEM - 1];
      atomic_max(&rounds_wanted, round + 1);
    }
    barrier(CLK_LOCAL_MEM_FENCE);
  } while (round < rounds_wanted);
}

#endif
