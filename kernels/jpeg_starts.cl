// JPEG, fifth launch: decodes each subsequence from its true state, checks it, and records where
// each wanted block starts.
//
// Operands: the outline, the stream, the subsequences, the spans' tallies, the blocks' starts, the
// status.
#define STREAM_SPACE local
#include "kernels/lib/jpeg_scan.h"

#ifdef __OPENCL_VERSION__

KERNEL(jpeg_starts) {
  FIND_ROW(JpegScan);
  local DecoderTables decoder_tables;
  local uint words[LOCAL_STREAM_WORDS];
  local uint4 tallies[GROUP];
  local uint4 teams[kTallyTeams];
  global JpegOutline* const outline = (global JpegOutline*)OPERAND(0);
  // The next launch sets its bits.
  if (group == 0 && ITEM == 0) *(global uint*)OPERAND(5) = 0;
  const uint index = group * params->span + ITEM;
  const bool exists =
      ITEM < params->span && index < params->subsequences && outline->early_faults == 0;
  global const JpegSubsequence* const own = (global const JpegSubsequence*)OPERAND(2) + index;
  tallies[ITEM] = exists ? LoadTally(own) : 0;
  Findings findings = {.tally = TallyOf(((global const uint4*)OPERAND(3))[group]),
                       .starts = (global JpegBlockStart*)OPERAND(4),
                       .first_wanted = params->first_wanted,
                       .wanted = params->wanted};
  const Decoder decoder = MakeDecoder(params, outline, &decoder_tables);
  CopyStream(params, (global const uint*)OPERAND(1), group * params->span, words);
  AddEarlierTallies(tallies, teams, &findings.tally);

  if (exists) {
    findings.tally.blocks &= ~kRestarted;
    DecodeSubsequence(&decoder, kRecord, words + ITEM * WORDS, index, own->interval, own->entry,
                      &findings);
    if (findings.damaged) atomic_or(&outline->late_faults, kJpegDamaged);
  }
}

#endif
