// Makes a JpegTable with a whole work-group: FindLimits(), FindSymbols() and StoreTable(), with
// barriers between them.
#pragma once

#include "kernels/lib/jpeg_codes.h"

enum { kSpareBits = 16 - kJpegQuickBits };

typedef struct {
  // By length: the first 16 bits that are past its codes, and a code's place less the code.
  uint limits[17];
  int places[17];
  // By the next kJpegQuickBits bits and zeros.
  ushort symbols[kJpegQuickEntries];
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
  if (pattern >= scratch->limits[16]) return kNoSymbol;
  int length = 1;
  UNROLL for (int i = 8; i > 0; i /= 2) length +=
      pattern >= scratch->limits[length + i - 1] ? i : 0;
  const uint value = huffman->symbols[(int)(pattern >> (16 - length)) + scratch->places[length]];
  const uint zeros = value >> 4;
  const uint size = value & 15;
  const bool ends_block = !dc && size == 0 && zeros != 15;
  return (length + size) | size << kSizeShift | (ends_block ? 64 : zeros + 1) << kAdvanceShift;
}

INLINE void FindSymbols(global const JpegHuffman* huffman, bool dc, local TableScratch* scratch) {
  for (uint i = ITEM; i < kJpegQuickEntries; i += GROUP) {
    scratch->symbols[i] = (ushort)SymbolAt(huffman, dc, scratch, i << kSpareBits);
  }
}

// For the bits of `index`, which start with the code of `first` and go on with those of `rest`.
INLINE uint EntryOf(uint index, uint first, local const TableScratch* rest, bool leaps) {
  uint length = LengthOf(first);
  uint advance = AdvanceOf(first);
  while (leaps && length < kJpegQuickBits && advance < 48) {
    const uint symbol = rest->symbols[index << length & (kJpegQuickEntries - 1)];
    if (length + LengthOf(symbol) - SizeOf(symbol) > kJpegQuickBits) break;
    length += LengthOf(symbol);
    advance += AdvanceOf(symbol);
  }
  return length | first << kSymbolShift | advance % 64 << kLeapShift | advance / 64 * kEndsBlock;
}

// `rest` is the AC table that follows each of this table's symbols, if it `leaps`.
INLINE void StoreTable(global const JpegHuffman* huffman, bool dc,
                       local const TableScratch* scratch, local const TableScratch* rest,
                       bool leaps, global JpegTable* table) {
  uint first = scratch->limits[kJpegQuickBits] >> kSpareBits;
  for (uint i = ITEM; i < first; i += GROUP) {
    table->quick[i] = EntryOf(i, scratch->symbols[i], rest, leaps);
  }
  // Codes grow with their length, so the entries whose longest code has `more` bits are a run.
  uint start = 0;
  NO_UNROLL for (uint more = 1; more <= kSpareBits; ++more) {
    const uint rounding = more == kSpareBits ? (1 << kSpareBits) - 1 : 0;
    const uint end = (scratch->limits[kJpegQuickBits + more] + rounding) >> kSpareBits;
    for (uint i = ITEM; i < (end - first) << more; i += GROUP) {
      const uint pattern = (first << kSpareBits) + (i << (kSpareBits - more));
      table->longer[start + i] = (ushort)SymbolAt(huffman, dc, scratch, pattern);
      if (i % (1 << more) == 0) {
        table->quick[pattern >> kSpareBits] =
            (more << kSizeShift | (start + i) << kAdvanceShift) << kSymbolShift | kBlockFull;
      }
    }
    start += (end - first) << more;
    first = end;
  }
  for (uint i = first + ITEM; i < kJpegQuickEntries; i += GROUP) {
    table->quick[i] = kNoSymbol << kSymbolShift | kBlockFull;
  }
}
