// Bytes within words, and wide loads at any address. Those read up to 19 bytes past what is needed,
// within kTensorSlack.
#pragma once

#include "kernels/lib/batch.h"

// `alignment` is a power of two. Buffers start on far coarser boundaries.
INLINE int Misalignment(global const uchar* at, int alignment) {
  return (int)(size_t)at & (alignment - 1);
}

// The word that starts `bits` (0 to 31) into the pair.
INLINE uint Funnel(uint low, uint high, uint bits) {
  return (uint)(upsample(high, low) >> (bits & 31));
}

// `index` is a constant. NVIDIA's compiler takes two instructions for a byte in the middle.
INLINE int ByteOf(uint word, int index) {
#if PTX
  int byte;
  asm("prmt.b32 %0, %1, 0, %2;" : "=r"(byte) : "r"(word), "r"(0x4440 + index));
  return byte;
#else
  return (int)(word >> 8 * index & 255);
#endif
}

// The same as a float, less `zero`, a whole number.
INLINE float FloatOfByte(uint word, int index, float zero) {
  uint bits = as_uint(0x1p23f);
#if PTX
  asm("prmt.b32 %0, %1, %0, %2;" : "+r"(bits) : "r"(word), "r"(0x7440 + index));
#else
  bits |= word >> 8 * index & 255;
#endif
  return as_float(bits) - (0x1p23f + zero);
}

// Saturates each to a byte. The first is the lowest.
INLINE uint PackBytes(int first, int second, int third, int fourth) {
#if PTX
  uint word;
  asm("cvt.pack.sat.u8.s32.b32 %0, %1, %2, 0;" : "=r"(word) : "r"(fourth), "r"(third));
  asm("cvt.pack.sat.u8.s32.b32 %0, %1, %2, %0;" : "+r"(word) : "r"(second), "r"(first));
  return word;
#else
  return (uint)clamp(first, 0, 255) | (uint)clamp(second, 0, 255) << 8 |
         (uint)clamp(third, 0, 255) << 16 | (uint)clamp(fourth, 0, 255) << 24;
#endif
}

// Starts a line's way into the cache, so that a later load waits less. Any address will do.
INLINE void Prefetch(global const uchar* at) {
#if PTX
  asm volatile("prefetch.global.L2 [%0];" : : "l"(at));
#endif
}

// `count` words, 1 to 4, from the start of a word.
INLINE uint4 LoadAligned(global const uchar* at, int count) {
  uint loaded[4] = {0};
  UNROLL for (int i = 0; i < count; ++i) loaded[i] = ((global const uint*)at)[i];
  return vload4(0, loaded);
}

// The same from anywhere.
INLINE uint4 LoadUnaligned(global const uchar* at, int count) {
  const int skip = Misalignment(at, 4);
  global const uint* words = (global const uint*)(at - skip);
  uint loaded[5] = {0};
  UNROLL for (int i = 0; i <= count; ++i) loaded[i] = words[i];
  return (uint4)(Funnel(loaded[0], loaded[1], 8 * skip), Funnel(loaded[1], loaded[2], 8 * skip),
                 Funnel(loaded[2], loaded[3], 8 * skip), Funnel(loaded[3], loaded[4], 8 * skip));
}

// `count` words, 1, 2 or 4, in one load where the address allows.
INLINE uint4 LoadWords(global const uchar* at, int count) {
  if (Misalignment(at, 4 * count) != 0) return LoadUnaligned(at, count);
  if (count == 4) return *(global const uint4*)at;
  if (count == 2) return (uint4)(*(global const uint2*)at, 0, 0);
  return (uint4)(*(global const uint*)at, 0, 0, 0);
}

// `at` is aligned to the `count` words.
INLINE void StoreWords(uint4 words, int count, global uchar* at) {
  if (count == 4) *(global uint4*)at = words;
  if (count == 2) *(global uint2*)at = words.lo;
  if (count == 1) *(global uint*)at = words.x;
}

// Stores bytes [first, end) of a word that hangs over the end of a run.
INLINE void StorePart(uint word, int first, int end, global uchar* at) {
  UNROLL for (int i = 0; i < 4; ++i) {
    if (i >= first && i < end) at[i] = (uchar)(word >> 8 * i);
  }
}

// Stores a word's first `count` bytes at any address, at once where it can.
INLINE void StoreFirstBytes(uint word, int count, global uchar* at) {
  if (count == 4 && Misalignment(at, 4) == 0) {
    *(global uint*)at = word;
  } else {
    StorePart(word, 0, count, at);
  }
}
