// Huffman decoding of one subsequence of a JPEG scan, from any state. docs/jpeg.md has the method.
//
// The stream is the scan without its stuffed zeros. Its bits are untrusted: reads stop within
// kJpegOverreadWords of the subsequence's end, and each turn of a loop uses up at least one bit.
//
// Options: WORDS in a subsequence; PTX. A kernel that decodes first defines STREAM_SPACE, the
// address space that it reads the stream from.
#pragma once

#include "kernels/lib/jpeg_codes.h"
#include "kernels/lib/jpeg_tally.h"

// Bits of an image's status. Any of them leaves the file to the host.
enum { kJpegOutOfStep = 1, kJpegDamaged = 2, kJpegOutOfRange = 4 };

enum { kJpegOverreadWords = 3 };

// The most local memory that a decoding kernel takes, beside its work-items' subsequences.
enum { kJpegLocalBytes = sizeof(JpegTable) * kJpegTables + 256, kJpegLocalBytesPerItem = 36 };

// What the launches find out about a file. It is followed by the bit of the stream at which each
// interval's marker starts.
typedef struct {
  JpegTable steps[kJpegTables];
  JpegTable values[kJpegTablePairs];
  // Bits of the status, from before jpeg_starts and from that launch. Later launches that see any
  // have nothing to work on. They are apart so that no launch reads what it sets.
  uint early_faults;
  uint late_faults;
} JpegOutline;

typedef struct {
  uint subsequences;
  // The subsequences that one work-group of jpeg_sync records. Its other work-items lead in.
  uint span;
  // How many steps, one after another, jpeg_link may take.
  uint most_serial_steps;
  uint blocks;
  uint intervals;
  uint blocks_per_interval;
  uint blocks_per_mcu;
  // Two bits for each block of an MCU.
  uint components;
  uint dc_tables;
  uint ac_tables;
  // As many MCUs of one flat colour as fit in a word: their bits from the top, and their counts.
  // The length is 0 if none fits.
  uint flat_bits;
  uint flat_length;
  uint flat_blocks;
  // The blocks of the MCU rows that the window touches.
  uint first_wanted;
  uint wanted;
} JpegScan;

typedef struct {
  // What the subsequence adds.
  JpegTally tally;
  // The decoder's state at either end: bits already used, coefficient << 5, block of the MCU << 11.
  uint entry;
  uint exit;
  // The first interval that does not end before it.
  uint interval;
  uint padding;
} JpegSubsequence;

typedef struct {
  // Of its first AC symbol.
  uint bit;
  uint dc;
} JpegBlockStart;

#ifdef __OPENCL_VERSION__

INLINE global uint* IntervalEnds(global const JpegOutline* outline) {
  return (global uint*)(outline + 1);
}

#ifdef STREAM_SPACE

enum { kSubsequenceBits = 32 * WORDS, kMostBlocksPerMcu = 10 };

typedef struct {
  uint4 tables[sizeof(JpegTable) * kJpegTables / 16];
  // For each block of an MCU, offsets in bytes: of its AC table, of the next block's DC table, and
  // of the next of these. Then a bit for its component, and above those its number.
  uint4 blocks[kMostBlocksPerMcu];
} DecoderTables;

// What all of an image's work-items decode with.
typedef struct {
  global const JpegScan* scan;
  global const uint* interval_ends;
  local const DecoderTables* tables;
} Decoder;

// `tables` is one of JpegScan's.
INLINE uint TableOffset(uint tables, uint mcu_block) {
  return (tables >> 2 * mcu_block & 3) * (uint)sizeof(JpegTable);
}

// A barrier must follow.
INLINE Decoder MakeDecoder(global const JpegScan* scan, global const JpegOutline* outline,
                           local DecoderTables* tables) {
  CopyVectors(outline->steps, tables->tables, sizeof(tables->tables) / 16);
  for (uint block = ITEM; block < scan->blocks_per_mcu; block += GROUP) {
    const uint next = block + 1 < scan->blocks_per_mcu ? block + 1 : 0;
    tables->blocks[block] =
        (uint4)(TableOffset(scan->ac_tables, block), TableOffset(scan->dc_tables, next), 16 * next,
                1 << (scan->components >> 2 * block & 3) | block << 3);
  }
  const Decoder decoder = {scan, IntervalEnds(outline), tables};
  return decoder;
}

// Copies the words of the subsequences from `first` on, which may be before the stream's start.
// WORDS is odd, so neighbouring work-items then read from different banks. A barrier must follow.
#define LOCAL_STREAM_WORDS (GROUP * WORDS + kJpegOverreadWords)
INLINE void CopyStream(global const JpegScan* scan, global const uint* stream, int first,
                       local uint* words) {
  enum { kAtOnce = 12 };
  const uint end = scan->subsequences * WORDS + kJpegOverreadWords;
  for (int start = ITEM; start < LOCAL_STREAM_WORDS; start += kAtOnce * GROUP) {
    uint loaded[kAtOnce];
    UNROLL for (int i = 0; i < kAtOnce; ++i) {
      loaded[i] = stream[min((uint)(first * WORDS + start + i * GROUP), end - 1)];
    }
    UNROLL for (int i = 0; i < kAtOnce; ++i) {
      if (start + i * GROUP < LOCAL_STREAM_WORDS) words[start + i * GROUP] = loaded[i];
    }
  }
}

enum { kCoefficientShift = 24 };

// Each step waits for the one before, so all here serves to keep that chain short.
typedef struct {
  STREAM_SPACE const uint* words;
  // The bit, from the subsequence's start, and above it the coefficient. A step adds to both.
  uint place;
  // The 32 bits from there, and the two words that hold the 32 after them.
  uint bits;
  uint high;
  uint low;
  // The bits' entry, and its table's offset.
  uint entry;
  int table;
  // From DecoderTables::blocks.
  uint ac_table;
  uint next_table;
  uint next_block;
  uint identity;
} Cursor;

INLINE uint BitOf(const Cursor* cursor) { return cursor->place & ((1 << kCoefficientShift) - 1); }
INLINE uint CoefficientOf(const Cursor* cursor) { return cursor->place >> kCoefficientShift; }
INLINE uint McuBlockOf(const Cursor* cursor) { return cursor->identity >> 3; }

INLINE void LookUp(const Decoder* decoder, uint shift, Cursor* cursor) {
  cursor->entry = EntryAt(decoder->tables->tables, cursor->table, cursor->bits, shift);
  cursor->high = cursor->words[BitOf(cursor) / 32 + 1];
  cursor->low = cursor->words[BitOf(cursor) / 32 + 2];
}

INLINE void EnterBlock(const Decoder* decoder, Cursor* cursor, uint offset) {
  const uint4 block = *(local const uint4*)((local const uchar*)decoder->tables->blocks + offset);
  cursor->ac_table = block.x;
  cursor->next_table = block.y;
  cursor->next_block = block.z;
  cursor->identity = block.w;
}

INLINE uint Peek(STREAM_SPACE const uint* words, uint bit) {
  return FunnelLeft(words[bit / 32], words[bit / 32 + 1], bit);
}

INLINE void Seek(const Decoder* decoder, Cursor* cursor, uint bit, uint coefficient,
                 uint mcu_block) {
  cursor->place = bit | coefficient << kCoefficientShift;
  cursor->bits = Peek(cursor->words, bit);
  EnterBlock(decoder, cursor, 16 * mcu_block);
  cursor->table =
      coefficient == 0 ? TableOffset(decoder->scan->dc_tables, mcu_block) : cursor->ac_table;
  LookUp(decoder, 32 - kJpegQuickBits, cursor);
}

typedef enum {
  // Only the state at the end is wanted.
  kSkim,
  // The state may be a guess, so nothing counts as damage.
  kSurvey,
  // The state and the tally are the true ones.
  kRecord,
} Purpose;

typedef struct {
  JpegTally tally;
  uint steps;
  bool damaged;
  // The furthest that a step without an end of block has come, less one.
  int reach;
  // For kRecord, with JpegScan's fields of these names and the subsequence's first bit.
  global JpegBlockStart* starts;
  uint first_wanted;
  uint wanted;
  uint origin;
} Findings;

// Adds the DC difference at the cursor to the component that has a bit in `components`, if any.
INLINE void TakeDc(Purpose purpose, const Cursor* cursor, uint components, Findings* findings) {
  JpegTally* const tally = &findings->tally;
  const uint code_length = cursor->entry >> 8;
  const uint size = cursor->entry >> 16;
  const uint difference = ValueOf(cursor->bits, code_length, size);
  if (components & 1) tally->dc0 += difference;
  if (components & 2) tally->dc1 += difference;
  if (components & 4) tally->dc2 += difference;
  const uint wanted = tally->blocks - findings->first_wanted;
  const uint dc = bitselect(tally->dc0, bitselect(tally->dc1, tally->dc2, -(components >> 2 & 1)),
                            (components & 1) - 1);
  const uint bit = findings->origin + cursor->place + ((code_length + size) & 31);
  if (purpose == kRecord && components != 0 && wanted < findings->wanted) {
    *(global uint2*)(findings->starts + wanted) = (uint2)(bit, dc);
  }
}

// What an entry's leap, or else its first symbol, adds to Cursor::place.
INLINE uint StepOf(uint entry, bool leaps) {
#if PTX
  uint step;
  asm("prmt.b32 %0, %1, 0, 0x2441;" : "=r"(step) : "r"(entry));
#else
  const uint step = entry << 8 & 0xff000000U | entry >> 8 & 255;
#endif
  return leaps ? entry & 0xff0000ffU : step;
}

// A step is a leap, one symbol, or the way on to a longer code. It has no branch, since among a
// GPU's lanes even a rare one is taken most of the time.
INLINE void TakeStep(const Decoder* decoder, Purpose purpose, Cursor* cursor, Findings* findings) {
  enum { kFull = 64 << kCoefficientShift };
  const uint entry = cursor->entry;
  const bool longer = (entry & kLonger) != 0;
  // A block may also end by being full, which a leap cannot see.
  const bool leaps = (entry & 63 << kCoefficientShift) < kFull - cursor->place;
  const uint step = longer ? 0 : StepOf(entry, leaps);
  const uint place = cursor->place + step;
  const bool ends_block = place >= kFull;
  if (purpose != kSkim) {
    TakeDc(purpose, cursor, CoefficientOf(cursor) == 0 && !longer ? cursor->identity : 0, findings);
  }
  findings->reach = max(findings->reach, (int)(place - (1 << kCoefficientShift)));
  cursor->bits =
      FunnelLeft(cursor->bits, FunnelLeft(cursor->high, cursor->low, cursor->place), step);
  const int table = longer ? cursor->table + LongerOffset(entry) : cursor->ac_table;
  cursor->table = ends_block ? cursor->next_table : table;
  cursor->place = place;
  LookUp(decoder, longer ? entry : 32 - kJpegQuickBits, cursor);
  if (ends_block) {
    cursor->place = BitOf(cursor);
    EnterBlock(decoder, cursor, cursor->next_block);
    ++findings->tally.blocks;
  }
  ++findings->steps;
}

// A flat area repeats, so a wrong guess may never fall into step and the true state has to cross it
// alone. This does so a word at a time, and ends where TakeStep() would pass too.
INLINE void CrossFlatArea(const Decoder* decoder, uint limit, Cursor* cursor, Findings* findings) {
  const uint length = decoder->scan->flat_length;
  if (length == 0 || BitOf(cursor) + length >= limit ||
      Peek(cursor->words, BitOf(cursor) + length) != cursor->bits) {
    return;
  }
  while (BitOf(cursor) < limit && (CoefficientOf(cursor) | McuBlockOf(cursor)) != 0) {
    TakeStep(decoder, kSurvey, cursor, findings);
  }
  const uint flat_bits = decoder->scan->flat_bits;
  while (BitOf(cursor) + length <= limit && clz(cursor->bits ^ flat_bits) >= length) {
    cursor->place += length;
    cursor->bits = Peek(cursor->words, cursor->place);
    findings->tally.blocks += decoder->scan->flat_blocks;
    LookUp(decoder, 32 - kJpegQuickBits, cursor);
    ++findings->steps;
  }
}

// Takes the steps that start in subsequence `index`, whose words these are. Gives the state at the
// end, which for kRecord means nothing.
INLINE uint DecodeSubsequence(const Decoder* decoder, Purpose purpose,
                              STREAM_SPACE const uint* words, uint index, uint interval, uint state,
                              Findings* findings) {
  global const JpegScan* const scan = decoder->scan;
  JpegTally* const tally = &findings->tally;
  findings->origin = index * kSubsequenceBits;
  Cursor cursor;
  cursor.words = words;
  Seek(decoder, &cursor, state & 31, state >> 5 & 63, state >> 11);
  for (; interval < scan->intervals; ++interval) {
    const uint marker = decoder->interval_ends[interval] - findings->origin;
    const uint limit = min(marker, (uint)kSubsequenceBits);
    const uint end_block = min((interval + 1) * scan->blocks_per_interval, scan->blocks);
    if (purpose != kRecord) {
      CrossFlatArea(decoder, limit, &cursor, findings);
      while (BitOf(&cursor) < limit) TakeStep(decoder, purpose, &cursor, findings);
    } else if (tally->blocks < end_block) {
      while (BitOf(&cursor) < limit && tally->blocks < end_block) {
        TakeStep(decoder, purpose, &cursor, findings);
      }
      findings->damaged |= findings->reach >= 64 << kCoefficientShift;
      // Only padding may come between an interval's last block and a restart marker.
      const bool spare_bytes = BitOf(&cursor) + 8 <= marker && interval + 1 < scan->intervals;
      findings->damaged |= tally->blocks < end_block ? marker < kSubsequenceBits
                                                     : BitOf(&cursor) > marker || spare_bytes;
    }
    if (marker >= kSubsequenceBits) {
      return (BitOf(&cursor) - kSubsequenceBits) | CoefficientOf(&cursor) << 5 |
             McuBlockOf(&cursor) << 11;
    }
    Seek(decoder, &cursor, marker + 16, 0, 0);
    *tally = TallyOf((uint4)(0, 0, 0, purpose == kRecord ? end_block : end_block | kRestarted));
  }
  return 0;
}

INLINE void StoreSubsequence(uint4 tally, uint entry, uint exit, uint interval,
                             global JpegSubsequence* record) {
  ((global uint4*)record)[0] = tally;
  ((global uint4*)record)[1] = (uint4)(entry, exit, interval, 0);
}

INLINE uint4 LoadTally(global const JpegSubsequence* record) {
  return *(global const uint4*)&record->tally;
}

#endif
#endif
