// JPEG, third launch: decodes each subsequence from its true state, into blocks of 64 shorts in the
// order of the scan.
//
// Operands: the subsequences, the scan, its JpegCodes, the coefficients, the status.
#include "kernels/lib/jpeg_scan.h"

#ifdef __OPENCL_VERSION__

KERNEL(jpeg_coefficients) {
  FIND_ROW(JpegScan);
  local uint4 code_vectors[kCodeVectors];
  local const JpegCodes* const codes = CopyCodes(CONSTANT(2), code_vectors);
  barrier(CLK_LOCAL_MEM_FENCE);

  const uint index = group * GROUP + ITEM;
  if (index < params->subsequences) {
    global const JpegSubsequence* const own = (global const JpegSubsequence*)OPERAND(0) + index;
    JpegTally tally;
    COPY_TALLY(tally, own->tally);
    uint turns = 0;
    const uint status = DecodeSubsequence(params, OPERAND(1), codes, false, 0, index, own->entry,
                                          &tally, &turns, true, (global short*)OPERAND(3));
    if (status != 0) atomic_or((global uint*)OPERAND(4), status);
  }
}

#endif
