// Huffman decoding of one subsequence of a JPEG scan, from any state. docs/jpeg.md has the method.
//
// The bytes are untrusted. Reads stop at the scan's end, writes at the image's last block, and each
// turn of a loop uses up at least one bit.
#pragma once

#include "kernels/lib/params.h"

// Bits of an image's status. Any of them leaves the file to the host.
enum { kJpegOutOfStep = 1, kJpegDamaged = 2, kJpegOutOfRange = 4 };

enum { kJpegQuickBits = 10, kJpegLongLengths = 16 - kJpegQuickBits };

// A symbol is its code's length, the count of value bits after it, and how many coefficients it
// moves on by. 0 is no symbol.
enum { kJpegSizeShift = 5, kJpegAdvanceShift = 9 };

typedef struct {
  // Symbols by the next kJpegQuickBits bits, and by their place in the order of codes.
  ushort quick[1 << kJpegQuickBits];
  ushort ordered[256];
  // For each longer length: the first 16 bits that are past its codes, and a code's place less the
  // code.
  uint limits[kJpegLongLengths];
  int offsets[kJpegLongLengths];
} JpegHuffman;

typedef struct {
  // Two for DC, then two for AC.
  JpegHuffman huffman[4];
  // Where each coefficient of the zigzag lies in its block.
  uchar places[64];
} JpegCodes;

typedef struct {
  uint bytes;
  uint subsequence_bytes;
  uint subsequences;
  // The subsequences that one work-group of jpeg_sync records. Its other work-items lead in.
  uint span;
  // How many turns of the decoding loop, one after another, jpeg_link may take.
  uint patience;
  uint blocks;
  uint blocks_per_mcu;
  uint blocks_per_restart;
  // Two bits for each block of an MCU.
  uint components;
  uint dc_tables;
  uint ac_tables;
  // As many MCUs of one flat colour as fit in a word: their bits from the top, and their counts.
  // The length is INT_MAX if none fits.
  uint flat_bits;
  int flat_length;
  uint flat_blocks;
} JpegScan;

typedef struct {
  // The sums of DC differences, which start again at each restart marker.
  uint dc[3];
  uint blocks;
  uint restarts;
} JpegTally;

typedef struct {
  // What the subsequence adds; after jpeg_link, what all before it add up to.
  JpegTally tally;
  // The decoder's state at either end: bits already used, coefficient << 8, block of the MCU << 16.
  uint entry;
  uint exit;
  // Of the decoding loop, from the entry to the exit.
  uint turns;
} JpegSubsequence;

#ifdef __OPENCL_VERSION__
#include "kernels/lib/bytes.h"

enum { kFirstRestartMarker = 0xd0, kEndMarker = 0xd9, kCodeVectors = sizeof(JpegCodes) / 16 };

// A barrier must follow.
INLINE local const JpegCodes* CopyCodes(global const uchar* from, local uint4* to) {
  for (int i = ITEM; i < kCodeVectors; i += GROUP) to[i] = ((global const uint4*)from)[i];
  return (local const JpegCodes*)to;
}

// The first is a private JpegTally; the second may be in any address space.
#define ADD_TALLY(sum, more) \
  AddTally(&(sum), (more).dc[0], (more).dc[1], (more).dc[2], (more).blocks, (more).restarts)

INLINE void AddTally(JpegTally* sum, uint dc0, uint dc1, uint dc2, uint blocks, uint restarts) {
  const uint kept = restarts != 0 ? 0 : ~0U;
  sum->dc[0] = (sum->dc[0] & kept) + dc0;
  sum->dc[1] = (sum->dc[1] & kept) + dc1;
  sum->dc[2] = (sum->dc[2] & kept) + dc2;
  sum->blocks += blocks;
  sum->restarts += restarts;
}

#define COPY_TALLY(to, from)                                     \
  do {                                                           \
    UNROLL for (int c = 0; c < 3; ++c)(to).dc[c] = (from).dc[c]; \
    (to).blocks = (from).blocks;                                 \
    (to).restarts = (from).restarts;                             \
  } while (false)

typedef struct {
  global const uchar* bytes;
  // Of the next byte to read, the subsequence's end and the scan's.
  int at;
  int stop;
  int end;
  // `count` bits, from the top.
  ulong bits;
  int count;
  // How many bits have been read from past `stop`.
  int beyond;
  // If not 0, the marker at `at`. The scan's end counts as one.
  uint marker;
} BitReader;

// Leaves 32 bits or more, or all that there are before a marker. Drops the zero after each 0xff.
INLINE void Refill(BitReader* reader) {
  while (reader->count < 32 && reader->marker == 0) {
    const uint word = as_uint(as_uchar4(LoadUnaligned(reader->bytes + reader->at, 1).x).wzyx);
    const uint full_bytes = ((word & 0x7f7f7f7fU) + 0x01010101U) & word & 0x80808080U;
    const int left = reader->end - reader->at;
    int taken = min((int)clz(full_bytes) >> 3, left);
    int stuffed = 0;
    if (taken < 4) {
      reader->marker = taken + 1 < left ? reader->bytes[reader->at + taken + 1] : kEndMarker;
      stuffed = reader->marker == 0 ? 1 : 0;
      taken += stuffed;
    }
    const uint mask = (uint)(0xffffffff00000000UL >> 8 * taken);
    reader->bits |= upsample(word & mask, 0U) >> reader->count;
    reader->count += 8 * taken;
    reader->beyond += 8 * clamp(reader->at + taken - reader->stop, 0, taken);
    reader->at += taken + stuffed;
  }
}

INLINE void DropBits(BitReader* reader, int count) {
  reader->bits <<= count;
  reader->count -= count;
}

INLINE uint FindSymbol(local const JpegHuffman* table, uint next_bits) {
  const uint quick = table->quick[next_bits >> (32 - kJpegQuickBits)];
  if (quick != 0) return quick;
  int longer = 0;
  UNROLL for (int i = 0; i < kJpegLongLengths; ++i) {
    longer += (next_bits >> 16) >= table->limits[i] ? 1 : 0;
  }
  if (longer == kJpegLongLengths) return 0;
  const int code = (int)(next_bits >> (31 - kJpegQuickBits - longer));
  return table->ordered[(code + table->offsets[longer]) & 255];
}

// A leap is several AC symbols in the form of one without a value: all whose codes lie in the next
// kJpegQuickBits bits, up to the end of the block. There is a table for each AC table.
enum { kJpegLeaps = 2 << kJpegQuickBits };

// Barriers must come before and after.
INLINE void FindLeaps(local const JpegCodes* codes, local ushort* leaps) {
  for (int i = ITEM; i < kJpegLeaps; i += GROUP) {
    local const ushort* const quick = codes->huffman[2 + (i >> kJpegQuickBits)].quick;
    uint length = 0;
    uint advance = 0;
    while (length < kJpegQuickBits && advance < 48) {
      const uint symbol = quick[i << length & ((1 << kJpegQuickBits) - 1)];
      if (symbol == 0 || length + (symbol & 31) > kJpegQuickBits) break;
      length += (symbol & 31) + (symbol >> kJpegSizeShift & 15);
      advance += symbol >> kJpegAdvanceShift;
    }
    leaps[i] = (ushort)(length | advance << kJpegAdvanceShift);
  }
}

// The number in the first `size` bits. Those that start with 0 are negative.
INLINE uint SignedValue(uint bits, uint size) {
  const uint magnitude = bits >> 1 >> (31 - size);
  return (int)bits < 0 ? magnitude : magnitude + 1 - (1U << size);
}

// Decodes the symbols that start in subsequence `index`, and adds them to `tally`.
//
// Unless `writing`, `state` may be a guess, so nothing counts as damage; it returns the state at
// the end. When `writing`, `state` and `tally` are the true ones; it stores the coefficients that
// are not zero, and returns a status. `leaps` is read only `with_leaps`, which is not for writing.
INLINE uint DecodeSubsequence(global const JpegScan* scan, global const uchar* bytes,
                              local const JpegCodes* codes, bool with_leaps,
                              local const ushort* leaps, uint index, uint state, JpegTally* tally,
                              uint* turns, bool writing, global short* coefficients) {
  const uint blocks = scan->blocks;
  const uint blocks_per_restart = scan->blocks_per_restart;
  const uint blocks_per_mcu = scan->blocks_per_mcu;
  const uint components = scan->components;
  const uint dc_tables = scan->dc_tables;
  const uint ac_tables = scan->ac_tables;
  const uint flat_bits = scan->flat_bits;
  const int flat_length = scan->flat_length;
  const uint flat_blocks = scan->flat_blocks;

  BitReader reader;
  reader.bytes = bytes;
  reader.at = (int)(index * scan->subsequence_bytes);
  reader.end = (int)scan->bytes;
  reader.stop = min(reader.at + (int)scan->subsequence_bytes, reader.end);
  reader.bits = 0;
  reader.count = reader.beyond = 0;
  reader.marker = 0;
  if (index > 0 && bytes[reader.at - 1] == 0xff) ++reader.at;
  Refill(&reader);
  DropBits(&reader, min((int)(state & 31), reader.count));
  uint zigzag = state >> 8 & 63;
  uint mcu_block = state >> 16;
  bool damaged = false;

  while ((reader.at < reader.stop || reader.count > reader.beyond) &&
         (!writing || tally->blocks < blocks)) {
    Refill(&reader);
    const uint next_bits = (uint)(reader.bits >> 32);
    const uint table = (zigzag == 0 ? dc_tables : ac_tables) >> 2 * mcu_block & 3;
    const uint leap =
        with_leaps && zigzag != 0
            ? leaps[(table & 1) << kJpegQuickBits | next_bits >> (32 - kJpegQuickBits)]
            : 0;
    const bool leaping = leap != 0 && zigzag + (leap >> kJpegAdvanceShift & 63) < 64 &&
                         (int)(leap & 31) <= reader.count - reader.beyond;
    const uint found = leaping ? leap : FindSymbol(&codes->huffman[table], next_bits);
    const uint symbol = found != 0 ? found : 16 | 64 << kJpegAdvanceShift;
    const uint length = symbol & 31;
    const uint size = symbol >> kJpegSizeShift & 15;
    const uint restart_block = (tally->restarts + 1) * blocks_per_restart;

    ++*turns;
    // A flat area repeats, so a wrong guess may never fall into step and the true state has to
    // cross it alone.
    if (!writing && (zigzag | mcu_block) == 0 && flat_length <= reader.count - reader.beyond &&
        (int)clz(next_bits ^ flat_bits) >= flat_length) {
      DropBits(&reader, flat_length);
      tally->blocks += flat_blocks;
    } else if ((int)(length + size) > reader.count) {
      // What is left is the padding before a marker, which belongs to the subsequence it starts in.
      DropBits(&reader, reader.count);
      if (reader.at < reader.stop) {
        damaged |= zigzag != 0 || tally->blocks != restart_block ||
                   reader.marker != kFirstRestartMarker + tally->restarts % 8;
        // Counting a cut block keeps two work-items from writing to one coefficient.
        AddTally(tally, 0, 0, 0, zigzag != 0 ? 1 : 0, 1);
        zigzag = mcu_block = reader.marker = 0;
        reader.at = min(reader.at + 2, reader.end);
      }
    } else {
      DropBits(&reader, (int)(length + size));
      uint value = SignedValue(next_bits << length, size);
      const bool is_dc = zigzag == 0;
      if (is_dc) {
        const uint component = components >> 2 * mcu_block & 3;
        const uint difference = value;
        UNROLL for (uint c = 0; c < 3; ++c) {
          tally->dc[c] += c == component ? difference : 0;
          value = c == component ? tally->dc[c] : value;
        }
      }
      zigzag += symbol >> kJpegAdvanceShift;
      damaged |= found == 0 || tally->blocks >= restart_block || (size != 0 && zigzag > 64);
      if (writing && (is_dc || size != 0) && zigzag <= 64) {
        coefficients[(ulong)tally->blocks * 64 + codes->places[zigzag - 1]] = (short)value;
      }
      if (zigzag >= 64) {
        zigzag = 0;
        ++tally->blocks;
        mcu_block = mcu_block + 1 == blocks_per_mcu ? 0 : mcu_block + 1;
      }
    }
  }
  if (writing) return damaged ? kJpegDamaged : 0;
  return (uint)(reader.beyond - reader.count) | zigzag << 8 | mcu_block << 16;
}

// Gives the exit of a subsequence that starts in the state `entry`, and records what it holds
// unless `record` is null.
INLINE uint Survey(global const JpegScan* scan, global const uchar* bytes,
                   local const JpegCodes* codes, bool with_leaps, local const ushort* leaps,
                   uint index, uint entry, global JpegSubsequence* record) {
  JpegTally tally = {0};
  uint turns = 0;
  const uint exit = DecodeSubsequence(scan, bytes, codes, with_leaps, leaps, index, entry, &tally,
                                      &turns, false, 0);
  if (record != 0) {
    COPY_TALLY(record->tally, tally);
    record->entry = entry;
    record->exit = exit;
    record->turns = turns;
  }
  return exit;
}

#endif
