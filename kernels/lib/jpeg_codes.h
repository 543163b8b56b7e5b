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

// First come the entries by the next kJpegQuickBits bits, and then those that they lead on to.
//
// An entry's four bytes depend on the table's use. A symbol's length is that of its code and its
// value together, its size is that of the value, and its advance is in coefficients. A leap is all
// the symbols whose codes lie in the entry's bits, up to the end of the block.
//
//   AC steps    leap's length   symbol's length   symbol's advance   leap's advance
//   DC steps    leap's length   code's length     size               leap's advance
//   AC values   length          code's length     size               advance
typedef struct {
  uint entries[kJpegQuickEntries + kJpegLongEntries];
} JpegTable;

#ifdef __OPENCL_VERSION__
#include "kernels/lib/bytes.h"

// Advances. The first overruns any block, which is damage. The second is added to a leap's.
enum { kNoSymbol = 65, kEndOfBlock = 0xc0 };

// Marks an entry that leads on. Its lowest bits say how far to shift the next 32 down, and its
// upper three bytes are the offset in bytes to which that is the index.
enum { kLonger = 0x80 };

INLINE int LongerOffset(uint entry) { return (int)entry >> 8; }

INLINE uint EntryAt(local const void* tables, int offset, uint bits, uint shift) {
  return *(local const uint*)((local const uchar*)tables + (offset + 4 * (int)(bits >> shift)));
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

// The value of the symbol at the top of `bits`. Those that start with 0 are negative.
INLINE uint ValueOf(uint bits, uint code_length, uint size) {
  const uint value = bits << code_length;
  const uint sign = (uint)((int)~value >> 31);
  return FunnelLeft(sign, value, size) - sign;
}

// A barrier must follow.
INLINE void CopyVectors(global const void* from, local uint4* to, int count) {
  enum { kAtOnce = 4 };
  NO_UNROLL for (int start = ITEM; start < count; start += kAtOnce * GROUP) {
    UNROLL for (int i = 0; i < kAtOnce; ++i) {
      const int at = start + i * GROUP;
      if (at < count) to[at] = ((global const uint4*)from)[at];
    }
  }
}

#endif
