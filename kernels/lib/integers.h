// Integer elements with all their bits, which the floats of lib/types.h cannot hold.
#pragma once

#include "kernels/lib/types.h"

#define IS_FLOAT(type) ((type) == FLOAT16 || (type) == FLOAT32 || (type) == BFLOAT16)
// As SIZE_OF(), for INT64 too.
#define BYTES_OF(type) ((type) == INT64 ? 8 : SIZE_OF(type))

// `bits` are zero-extended.
INLINE int IntegerOfBits(int type, uint bits) {
  if (type == BOOL) return bits != 0;
  return type == INT8 ? (char)bits : type == INT16 ? (short)bits : (int)bits;
}

INLINE long LoadInteger(int type, global const uchar* at) {
  if (type == INT64) return *(global const long*)at;
  return IntegerOfBits(type, LOAD_BITS(global, SIZE_OF(type), at));
}

// Keeps the low `size` bytes.
INLINE void StoreInteger(int size, long value, global uchar* at) {
  if (size == 8) *(global long*)at = value;
  StoreBits(size, (uint)value, at);
}
