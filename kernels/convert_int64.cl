// Converts a dense tensor from or to INT64, which the pixel program's floats cannot hold.
//
// Operands: output, input. Options: SRC and DST, one of them INT64; CHUNKS, the elements of a
// work-item.
#include "kernels/lib/params.h"

typedef struct {
  long elements;
} ConvertInt64Params;

#ifdef __OPENCL_VERSION__
#include "kernels/lib/types.h"

INLINE long Widen(uint bits) {
  if (SRC == INT32) return (int)bits;
  const float value = FloatOfBits(SRC, bits);
  if (SRC < INT32 || SRC == BOOL) return (int)value;
  if (isnan(value)) return 0;
  return value >= 0x1p63f ? LONG_MAX : (long)rint(fmax(value, -0x1p63f));
}

INLINE uint Narrow(long value) {
  if (DST == INT32) return (uint)clamp(value, (long)INT_MIN, (long)INT_MAX);
  return BitsOfFloat(DST, Saturate(DST, (float)value));
}

KERNEL(convert_int64) {
  FIND_ROW(ConvertInt64Params);
  global uchar* const output = OPERAND(0);
  global const uchar* const input = OPERAND(1);
  const long elements = params->elements;
  UNROLL for (int chunk = 0; chunk < CHUNKS; ++chunk) {
    const long i = ((long)group * CHUNKS + chunk) * GROUP + ITEM;
    if (i >= elements) break;
#if DST == INT64
    ((global long*)output)[i] = Widen(LOAD_BITS(global, SIZE_OF(SRC), input + i * SIZE_OF(SRC)));
#else
    StoreBits(SIZE_OF(DST), Narrow(((global const long*)input)[i]), output + i * SIZE_OF(DST));
#endif
  }
}

#endif
