// A JPEG file's Huffman tables: as the file has them, and as the decoding kernels look them up.
#pragma once

#include "kernels/lib/params.h"

// Two for DC, then two for AC.
enum { kJpegTablePairs = 2, kJpegTables = 2 * kJpegTablePairs };

typedef struct {
  // By length less one.
  uchar counts[16];
  uchar symbols[256];
} JpegHuffman;

// No table of 256 codes needs more entries than this for those longer than kJpegQuickBits.
enum { kJpegQuickBits = 10, kJpegQuickEntries = 1 << kJpegQuickBits, kJpegLongEntries = 448 };

typedef struct {
  // Entries, by the next kJpegQuickBits bits.
  uint quick[kJpegQuickEntries];
  // Symbols.
  ushort longer[kJpegLongEntries];
} JpegTable;

#ifdef __OPENCL_VERSION__
#include "kernels/lib/batch.h"

// A symbol is 16 bits: how many bits it takes with its value, how many of them are the value, and
// how many coefficients it moves on by.
enum { kSizeShift = 5, kAdvanceShift = 9 };
// It overruns any block with a value, which is damage.
enum { kNoSymbol = 16 | 1 << kSizeShift | 127 << kAdvanceShift };

INLINE uint LengthOf(uint symbol) { return symbol & 31; }
INLINE uint SizeOf(uint symbol) { return symbol >> kSizeShift & 15; }
INLINE uint AdvanceOf(uint symbol) { return symbol >> kAdvanceShift & 127; }

// An entry is a leap over all the symbols whose codes it covers, up to the end of the block: their
// length in the lowest bits, their advance in the highest, and a flag. Between them is the first
// symbol. Where that has a longer code its length is 0, its size is how many more bits to look up,
// and from its advance on is where in `longer`.
enum { kSymbolShift = 5, kLeapShift = 24 };
#define kLeapMask 0xff00001fU
#define kEndsBlock 0x80000000U
// Advances add up to this at the last coefficient. An entry that has no leap starts with it.
#define kBlockFull 0x40000000U

// The first symbol of `bits`, which has this entry.
INLINE uint SymbolOf(local const JpegTable* table, uint entry, uint bits) {
  const uint symbol = entry >> kSymbolShift;
  if (__builtin_expect(LengthOf(symbol) != 0, 1)) return symbol;
  const uint start = (entry & ~kLeapMask) >> (kSymbolShift + kAdvanceShift);
  return table->longer[start + (bits << kJpegQuickBits >> (32 - SizeOf(symbol)))];
}

// The value of the symbol at the top of `bits`. Those that start with 0 are negative.
INLINE int ValueOf(uint symbol, uint bits) {
  const uint size = SizeOf(symbol);
  const uint value = bits << (LengthOf(symbol) - size);
  const uint magnitude = value >> 1 >> (31 - size);
  return (int)((int)value < 0 ? magnitude : magnitude + 1 - (1U << size));
}

// A barrier must follow.
INLINE void CopyVectors(global const void* from, local uint4* to, int count) {
  for (int i = ITEM; i < count; i += GROUP) to[i] = ((global const uint4*)from)[i];
}

// The 32 bits that start `bits` (0 to 31) into the pair.
INLINE uint FunnelLeft(uint high, uint low, uint bits) {
#if PTX
  uint result;
  asm("shf.l.wrap.b32 %0, %1, %2, %3;" : "=r"(result) : "r"(low), "r"(high), "r"(bits));
  return result;
#else
  return (uint)(upsample(high, low) << (bits & 31) >> 32);
#endif
}

#endif
