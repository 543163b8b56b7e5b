// JPEG, fourth launch, with one work-group an image: makes each span agree with the one before, and
// then replaces each span's tally by the sum of those before it.
//
// Operands: the outline, the stream, the subsequences, the spans' tallies.
#define STREAM_SPACE global
#include "kernels/lib/jpeg_scan.h"

#ifdef __OPENCL_VERSION__

enum { kStepsToStart = 8 };

// Carries `state` into the span of subsequences [first, end), and makes its tally again if that
// changed anything. Adds to `steps`, and stops once they are over `most`.
INLINE void Repair(const Decoder* decoder, global const uint* stream,
                   global JpegSubsequence* subsequences, uint first, uint end, uint state,
                   global uint4* tally, uint* steps, uint most) {
  uint index = first;
  for (; index < end && subsequences[index].entry != state && *steps <= most; ++index) {
    const uint interval = subsequences[index].interval;
    Findings findings = {{0}};
    const uint exit = DecodeSubsequence(decoder, kSurvey, stream + index * WORDS, index, interval,
                                        state, &findings);
    StoreSubsequence(Packed(&findings.tally), state, exit, interval, subsequences + index);
    state = exit;
    *steps += findings.steps + kStepsToStart;
  }
  if (index == first) return;
  JpegTally sum = {0};
  _Pragma("unroll 16") for (uint i = first; i < end; ++i)
      AddTally(&sum, LoadTally(subsequences + i));
  *tally = Packed(&sum);
}

KERNEL(jpeg_link) {
  FIND_ROW(JpegScan);
  local DecoderTables decoder_tables;
  local uint4 sums[GROUP];
  local uint4 teams[kTallyTeams];
  // Steps in a row, by the slowest work-item of each round.
  local uint delay;
  global JpegOutline* const outline = (global JpegOutline*)OPERAND(0);
  const Decoder decoder = MakeDecoder(params, outline, &decoder_tables);
  if (ITEM == 0) delay = 0;
  barrier(CLK_LOCAL_MEM_FENCE);

  global JpegSubsequence* const subsequences = (global JpegSubsequence*)OPERAND(2);
  global uint4* const tallies = (global uint4*)OPERAND(3);
  const uint span = params->span;
  const uint spans = outline->early_faults == 0 ? (params->subsequences + span - 1) / span : 0;
  const uint spans_each = (spans + GROUP - 1) / GROUP;
  const uint most_delay = params->most_serial_steps * spans_each;
  const uint first = min(ITEM * spans_each, spans);
  const uint end = min(first + spans_each, spans);
  uint earlier_delay;
  do {
    earlier_delay = delay;
    uint state = first > 0 && first < end ? subsequences[first * span - 1].exit : 0;
    barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
    uint steps = 0;
    for (uint i = first; i < end; ++i) {
      const uint span_end = min((i + 1) * span, params->subsequences);
      Repair(&decoder, (global const uint*)OPERAND(1), subsequences, i * span, span_end, state,
             tallies + i, &steps, most_delay - earlier_delay);
      state = subsequences[span_end - 1].exit;
    }
    if (steps > 0) atomic_max(&delay, earlier_delay + steps);
    barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
  } while (delay > earlier_delay && delay <= most_delay);
  if (ITEM == 0 && delay > most_delay) outline->early_faults = kJpegOutOfStep;

  JpegTally sum = {0};
  for (uint i = first; i < end; ++i) AddTally(&sum, tallies[i]);
  sums[ITEM] = Packed(&sum);
  JpegTally before = {0};
  AddEarlierTallies(sums, teams, &before);
  for (uint i = first; i < end; ++i) {
    const uint4 own = tallies[i];
    tallies[i] = Packed(&before);
    AddTally(&before, own);
  }
}

#endif
