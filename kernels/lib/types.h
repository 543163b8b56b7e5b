// Elements of any type. `type` is always a build option, so each choice below is made when
// compiling.
#pragma once

#include "kernels/lib/batch.h"

// Numbered as in the contract.
#define UINT8 1
#define INT8 2
#define UINT16 3
#define INT16 4
#define INT32 5
#define FLOAT16 6
#define FLOAT32 7
#define BFLOAT16 9
#define INT64 10  // Too wide for the functions below.
#define BOOL 11

#define SIZE_OF(type) \
  ((type) <= INT8 || (type) == BOOL ? 1 : (type) == INT32 || (type) == FLOAT32 ? 4 : 2)

// Adding this to a float under 2^22 rounds it, half to even, and leaves the integer in the low
// bits. GPUs add several times faster than they convert.
#define ROUNDER 12582912.0f

INLINE float LowestOf(int type) {
  return type == INT8 ? -128.0f : type == INT16 ? -32768.0f : type == INT32 ? -0x1p31f : 0.0f;
}

INLINE float HighestOf(int type) {
  if (type <= INT8) return type == UINT8 ? 255.0f : 127.0f;
  return type == UINT16 ? 65535.0f : type == INT16 ? 32767.0f : 0x1p31f;
}

// An element's bits, zero-extended.
#define LOAD_BITS(space, size, at)                    \
  ((size) == 1   ? (uint) * (space const uchar*)(at)  \
   : (size) == 2 ? (uint) * (space const ushort*)(at) \
                 : *(space const uint*)(at))

INLINE void StoreBits(int size, uint bits, global uchar* at) {
  if (size == 1) *at = (uchar)bits;
  if (size == 2) *(global ushort*)at = (ushort)bits;
  if (size == 4) *(global uint*)at = bits;
}

INLINE float FloatOfBits(int type, uint bits) {
  if (type == FLOAT32) return as_float(bits);
  if (type == INT32) return (float)(int)bits;
  if (type == FLOAT16) {
    const ushort half_bits = (ushort)bits;
    return vload_half(0, (const half*)&half_bits);
  }
  if (type == BFLOAT16) return as_float(bits << 16);
  if (type == BOOL) return bits != 0 ? 1.0f : 0.0f;
  const int integer = type == INT8 ? (char)bits : type == INT16 ? (short)bits : (int)bits;
  return as_float(as_int(ROUNDER) + integer) - ROUNDER;
}

// Rounds a value that is within the type's range. Bits above the type's size are junk.
INLINE uint BitsOfFloat(int type, float value) {
  if (type == FLOAT32) return as_uint(value);
  if (type == INT32) return value >= 0x1p31f ? INT_MAX : (int)rint(value);
  if (type == FLOAT16) {
    ushort half_bits;
    vstore_half_rte(value, 0, (half*)&half_bits);
    return half_bits;
  }
  if (type == BFLOAT16) {
    // Rounding could carry a NaN's mantissa into its sign, or leave none of it.
    const uint bits = as_uint(value);
    return (isnan(value) ? bits | 0x400000 : bits + 0x7fff + (bits >> 16 & 1)) >> 16;
  }
  if (type == BOOL) return value != 0;
  return as_uint(value + ROUNDER);
}

INLINE uint LowBytes(uint bits, int size) {
  return size == 4 ? bits : bits & ((1U << 8 * (size & 3)) - 1);
}

INLINE float Saturate(int type, float value) {
  if (type > INT32) return value;  // Floats and BOOL have a value for every float.
  // fmax() takes a NaN to the lowest value, which for unsigned types is 0 already.
  if (LowestOf(type) < 0 && isnan(value)) value = 0;
  return fmin(fmax(value, LowestOf(type)), HighestOf(type));
}

// BitsOfFloat() for any value.
INLINE uint SaturatedBits(int type, float value) {
#if PTX
  if (type == UINT8) {
    uint byte;
    asm("cvt.rni.u8.f32 %0, %1;" : "=r"(byte) : "f"(value));
    return byte;
  }
#endif
  return BitsOfFloat(type, Saturate(type, value));
}

// What storing the value and loading it again would give.
INLINE float RoundTo(int type, float value) {
  return FloatOfBits(type, LowBytes(BitsOfFloat(type, Saturate(type, value)), SIZE_OF(type)));
}

INLINE float LoadFloat(int type, global const uchar* at) {
  return FloatOfBits(type, LOAD_BITS(global, SIZE_OF(type), at));
}

// The stored byte that `byte` becomes.
INLINE uchar Requantize(int type, uint byte, global const Requantization* q) {
  const float real = (FloatOfBits(type, byte) - q->from_zero) * q->from_scale;
  return (uchar)BitsOfFloat(type, Saturate(type, rint(real / q->to_scale) + q->to_zero));
}
