// JPEG, third launch: makes the subsequences of each work-group's span agree with each other, so
// that each one's entry is the exit of the one before. The group's first subsequences lead in from
// the end of the span before, so that jpeg_link seldom has a join to repair.
//
// Operands: the outline, the stream, the subsequences, the spans' tallies.
#define STREAM_SPACE local
#include "kernels/lib/jpeg_scan.h"

#ifdef __OPENCL_VERSION__

INLINE uint FirstIntervalFrom(const Decoder* decoder, uint bit) {
  uint low = 0;
  for (uint high = decoder->scan->intervals; low < high;) {
    const uint middle = (low + high) / 2;
    if (decoder->interval_ends[middle] < bit) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return low;
}

// Later rounds have few tasks. Packing them together leaves most work-items idle, which is free.
// A task is one of the group's subsequences, and above it an entry to decode it from.
typedef struct {
  // Both take turns by round, so that one barrier is enough.
  uint tasks[2][GROUP];
  uint counts[3];
} TaskList;

INLINE void AddTask(local TaskList* list, uint round, int subsequence, uint entry) {
  list->tasks[round % 2][atomic_inc(&list->counts[round % 3])] = subsequence | entry << 16;
}

// Ends a round. Gives the count of tasks for the next, and this work-item's if it has one.
INLINE uint TakeTask(local TaskList* list, uint round, uint group, uint* task, bool* busy) {
  if (ITEM == 0) list->counts[(round + 1) % 3] = 0;
  barrier(CLK_LOCAL_MEM_FENCE);
  // Groups differ in which part stays busy, since a GPU deals their parts to its units in order.
  const uint worker = (ITEM + 32 * group) % GROUP;
  const uint count = list->counts[round % 3];
  *busy = worker < count;
  if (*busy) *task = list->tasks[round % 2][worker];
  return count;
}

// A path starts from a guess at each subsequence, and moves on by one each round until it meets a
// state that a later path has had there.
enum { kPathRounds = 8, kNoState = 0xffff };

// `entries` has those of the paths that came to a subsequence, by round.
INLINE int RoundOfEntry(local const ushort* entries, uint entry) {
  int round = -1;
  UNROLL for (int i = 0; i < kPathRounds; ++i) round = entries[i] == entry ? i : round;
  return round;
}

KERNEL(jpeg_sync) {
  FIND_ROW(JpegScan);
  local DecoderTables decoder_tables;
  local uint words[LOCAL_STREAM_WORDS];
  local TaskList list;
  local uint intervals[GROUP];
  // First each subsequence's entries by round, and later its tally.
  local uint4 vectors[GROUP];
  local uint4 teams[kTallyTeams];
  // For each path: the subsequence at which it ends, and above that the path that goes on.
  local uint path_ends[GROUP];
  local ushort entries[GROUP + 1];
  global const JpegOutline* const outline = (global const JpegOutline*)OPERAND(0);
  const Decoder decoder = MakeDecoder(params, outline, &decoder_tables);
  const int leading = GROUP - (int)params->span;
  const int first = (int)(group * params->span) - leading;
  const int end = outline->early_faults == 0 ? min(GROUP, (int)params->subsequences - first) : 0;
  const bool exists = first + ITEM >= 0 && ITEM < end;
  CopyStream(params, (global const uint*)OPERAND(1), first, words);
  if (exists) intervals[ITEM] = FirstIntervalFrom(&decoder, (first + ITEM) * kSubsequenceBits);
  local ushort* const visits = (local ushort*)vectors;
  vectors[ITEM] = (uint4)((uint)kNoState << 16, ~0U, ~0U, ~0U);
  if (ITEM == 0) list.counts[0] = 0;
  barrier(CLK_LOCAL_MEM_FENCE);

  uint task = ITEM;
  bool busy = exists;
  uint round = 0;
  do {
    if (busy) {
      const int own = task & 0xffff;
      const int next = own + 1;
      Findings unused = {{0}};
      const uint exit = DecodeSubsequence(&decoder, kSkim, words + own * WORDS, first + own,
                                          intervals[own], task >> 16, &unused);
      const int met = next < end ? RoundOfEntry(visits + next * kPathRounds, exit) : 0;
      if (met < 0 && round + 1 < kPathRounds) {
        visits[next * kPathRounds + round + 1] = (ushort)exit;
        AddTask(&list, round, next, exit);
      } else {
        path_ends[own - round] = next | (next - max(met, 0)) << 16;
      }
    }
  } while (TakeTask(&list, round++, group, &task, &busy) > 0);

  // The first path and those that it leads into give each subsequence its likeliest entry.
  const bool recorded = exists && ITEM >= leading;
  if (recorded) {
    int path = max(-first, 0);
    for (uint ending; ((ending = path_ends[path]) & 0xffff) <= ITEM;) path = ending >> 16;
    entries[ITEM] = visits[ITEM * kPathRounds + ITEM - path];
    task = ITEM | entries[ITEM] << 16;
  }
  vectors[ITEM] = 0;
  busy = recorded;
  barrier(CLK_LOCAL_MEM_FENCE);

  // That is wrong only after a path that was cut short. Round n settles subsequence n at the
  // latest.
  do {
    if (busy) {
      const int own = task & 0xffff;
      Findings findings = {{0}};
      const uint exit = DecodeSubsequence(&decoder, kSurvey, words + own * WORDS, first + own,
                                          intervals[own], task >> 16, &findings);
      vectors[own] = Packed(&findings.tally);
      if (own + 1 < end && entries[own + 1] != exit) AddTask(&list, round, own + 1, exit);
      entries[own + 1] = (ushort)exit;
    }
  } while (TakeTask(&list, round++, group, &task, &busy) > 0);

  if (recorded) {
    StoreSubsequence(vectors[ITEM], entries[ITEM], entries[ITEM + 1], intervals[ITEM],
                     (global JpegSubsequence*)OPERAND(2) + (first + ITEM));
  }
  JpegTally sum = {0};
  AddEarlierTallies(vectors, teams, &sum);
  if (ITEM == GROUP - 1) {
    AddTally(&sum, vectors[ITEM]);
    ((global uint4*)OPERAND(3))[group] = Packed(&sum);
  }
}

#endif
