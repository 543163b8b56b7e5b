// Makes JpegTables with a whole work-group: FindLimits(), FindSymbols() and StoreTable(), with
// barriers between them.
#pragma once

#include "kernels/lib/jpeg_codes.h"

enum { kSpareBits = 16 - kJpegQuickBits };

// A symbol is an entry as for AC values.
INLINE uint LengthOf(uint symbol) { return symbol & 255; }
INLINE uint CodeLengthOf(uint symbol) { return symbol >> 8 & 255; }
INLINE uint AdvanceOf(uint symbol) { return symbol >> 24; }

typedef struct {
  // By length: the first 16 bits that are past its codes, and a code's place less the code.
  uint limits[17];
  int places[17];
  // By the next kJpegQuickBits bits and zeros.
  uint symbols[kJpegQuickEntries];
} TableScratch;

// For one work-item.
INLINE void FindLimits(global const JpegHuffman* huffman, local TableScratch* scratch) {
  int code = 0;
  int place = 0;
  UNROLL for (int length = 1; length <= 16; ++length, code *= 2) {
    scratch->places[length] = place - code;
    code += huffman->counts[length - 1];
    place += huffman->counts[length - 1];
    scratch->limits[length] = code << (16 - length);
  }
}

// Of the code at the top of these 16 bits.
INLINE uint SymbolAt(global const JpegHuffman* huffman, bool dc, local const TableScratch* scratch,
                     uint pattern) {
  if (pattern >= scratch->limits[16]) return 16 | 16 << 8 | kNoSymbol << 24;
  uint length = 1;
  UNROLL for (int i = 8; i > 0; i /= 2) {
    length += pattern >= scratch->limits[length + i - 1] ? i : 0;
  }
  const uint value = huffman->symbols[(int)(pattern >> (16 - length)) + scratch->places[length]];
  const uint zeros = value >> 4;
  const uint size = value & 15;
  const uint advance = !dc && size == 0 && zeros != 15 ? kEndOfBlock : zeros + 1;
  return (length + size) | length << 8 | size << 16 | advance << 24;
}

INLINE void FindSymbols(global const JpegHuffman* huffman, bool dc, local TableScratch* scratch) {
  for (uint i = ITEM; i < kJpegQuickEntries; i += GROUP) {
    scratch->symbols[i] = SymbolAt(huffman, dc, scratch, i << kSpareBits);
  }
}

// The entry for steps of `bits`, which start with the symbol `first` and go on with those of
// `rest`.
INLINE uint StepsOf(uint bits, uint first, bool dc, local const TableScratch* rest, bool leaps) {
  uint length = LengthOf(first);
  uint advance = AdvanceOf(first);
  while (leaps && length < kJpegQuickBits && advance < 48) {
    const uint symbol = rest->symbols[bits << length & (kJpegQuickEntries - 1)];
    if (length + CodeLengthOf(symbol) > kJpegQuickBits) break;
    length += LengthOf(symbol);
    advance += AdvanceOf(symbol);
  }
  const uint middle = dc ? first & 0xffff00 : LengthOf(first) << 8 | AdvanceOf(first) << 16;
  return length | middle | advance << 24;
}

// `rest` is the AC table that follows each of this table's symbols, if it `leaps`. A DC table has
// no `values`.
INLINE void StoreTable(global const JpegHuffman* huffman, bool dc,
                       local const TableScratch* scratch, local const TableScratch* rest,
                       bool leaps, global JpegTable* steps, global JpegTable* values) {
  uint first = scratch->limits[kJpegQuickBits] >> kSpareBits;
  const uint first_unused = (scratch->limits[16] + (1 << kSpareBits) - 1) >> kSpareBits;
  for (uint i = ITEM; i < kJpegQuickEntries; i += GROUP) {
    if (i >= first && i < first_unused) continue;
    steps->entries[i] = StepsOf(i, scratch->symbols[i], dc, rest, leaps);
    if (!dc) values->entries[i] = scratch->symbols[i];
  }
  // Codes grow with their length, so the entries whose longest code has `more` bits are a run.
  uint start = kJpegQuickEntries;
  NO_UNROLL for (uint more = 1; more <= kSpareBits; ++more) {
    const uint end =
        more < kSpareBits ? scratch->limits[kJpegQuickBits + more] >> kSpareBits : first_unused;
    const uint longer = (32 - kJpegQuickBits - more) | kLonger | 4 * (start - (first << more)) << 8;
    for (uint i = ITEM; i < (end - first) << more; i += GROUP) {
      const uint pattern = (first << kSpareBits) + (i << (kSpareBits - more));
      const uint symbol = SymbolAt(huffman, dc, scratch, pattern);
      steps->entries[start + i] = StepsOf(0, symbol, dc, rest, false);
      if (!dc) values->entries[start + i] = symbol;
      if (i % (1 << more) != 0) continue;
      steps->entries[pattern >> kSpareBits] = longer;
      if (!dc) values->entries[pattern >> kSpareBits] = longer;
    }
    start += (end - first) << more;
    first = end;
  }
}
