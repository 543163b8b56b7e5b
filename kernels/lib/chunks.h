// Chunks: V elements that follow each other in a dense output, kept in up to four words.
//
// Options: V, which is 4, 8 or 16; WIDE.
#pragma once

#include "kernels/lib/bytes.h"
#include "kernels/lib/types.h"

#define JOIN_TOKENS(a, b) a##b
#define JOIN(a, b) JOIN_TOKENS(a, b)
#define VECTOR(name) JOIN(name, V)
#if V == 16
#define FIRST_V(sixteen) (sixteen)
#define TO_SIXTEEN(v) (v)
#elif V == 8
#define FIRST_V(sixteen) (sixteen).lo
#define TO_SIXTEEN(v) (uint16)(v, (uint8)0)
#else
#define FIRST_V(sixteen) (sixteen).s0123
#define TO_SIXTEEN(v) (uint16)(v, (uint4)0, (uint8)0)
#endif
#define WORDS_OF(type) (V * SIZE_OF(type) / 4)

typedef VECTOR(uint) Lanes;

// A chunk as it lies in memory, to one element per lane. Signed types are extended.
INLINE Lanes Unpack(int type, uint4 words) {
  const uint4 to_top = (uint4)(24, 16, 8, 0);
  uint16 top = (uint16)(words, (uint4)0, (uint8)0);
  if (SIZE_OF(type) == 1) {
    top = (uint16)((uint4)words.x << to_top, (uint4)words.y << to_top, (uint4)words.z << to_top,
                   (uint4)words.w << to_top);
  } else if (SIZE_OF(type) == 2) {
    top.lo = (uint8)(words.xxyy, words.zzww) << (uint8)(16, 0, 16, 0, 16, 0, 16, 0);
  }
  const int spare = 32 - 8 * SIZE_OF(type);
  return FIRST_V(type == INT8 || type == INT16 ? as_uint16(as_int16(top) >> spare) : top >> spare);
}

INLINE uint4 Pack(int size, Lanes lanes) {
  const uint16 all = TO_SIXTEEN(lanes);
  if (size == 4) return all.s0123;
  if (size == 2) return (all.s0246 & 0xffff) | all.s1357 << 16;
  return (all.s048c & 0xff) | (all.s159d & 0xff) << 8 | (all.s26ae & 0xff) << 16 | all.s37bf << 24;
}

// The inputs' offsets for `count` elements from `first` on; gives the first one's innermost index.
INLINE Index LocateEach(global const Axes* axes, Index elements, Index first, int count,
                        Index* a_at, Index* b_at) {
  Index rest[V];
  UNROLL for (int i = 0; i < count; ++i) {
    rest[i] = min(first + i, elements - 1);
    a_at[i] = b_at[i] = 0;
  }
  Index innermost = first;
  const int last = (int)axes->rank - 1;
  NO_UNROLL for (int level = 0; level < last; ++level) {
    global const Axis* const axis = &axes->axis[level];
    UNROLL for (int i = 0; i < count; ++i) {
      const Index outer = DivideIndex(rest[i], axis->count);
      const Index digit = rest[i] - outer * (Index)axis->count.size;
      if (i == 0 && level == 0) innermost = digit;
      a_at[i] += digit * (Index)axis->a_stride;
      b_at[i] += digit * (Index)axis->b_stride;
      rest[i] = outer;
    }
  }
  UNROLL for (int i = 0; i < count; ++i) {
    a_at[i] += rest[i] * (Index)axes->axis[last].a_stride;
    b_at[i] += rest[i] * (Index)axes->axis[last].b_stride;
  }
  return innermost;
}

INLINE uint4 Gather(int size, global const uchar* from, const Index* at) {
  uint bits[V];
  UNROLL for (int i = 0; i < V; ++i) bits[i] = LOAD_BITS(global, size, from + at[i]);
  return Pack(size, VECTOR(vload)(0, bits));
}

INLINE void StoreChunk(int type, uint4 words, Index elements_left, global uchar* at) {
  if (elements_left >= V) {
    StoreWords(words, WORDS_OF(type), at);
    return;
  }
  NO_UNROLL for (int byte = 0; byte < elements_left * SIZE_OF(type); byte += 4) {
    StorePart(words.x, 0, (int)elements_left * SIZE_OF(type) - byte, at + byte);
    words = words.yzwx;
  }
}
