// JPEG, fourth launch: dequantizes a block per work-item, and takes its inverse DCT with the
// constants and roundings of libjpeg's accurate integer method.
//
// Operands: the planes of samples, the coefficients, 64 ushort steps per component, the status.
#include "kernels/lib/jpeg_scan.h"

enum { kJpegMostBlocksPerMcu = 10 };

// Where one block of the first MCU lies in the planes, and the bytes to other rows and MCUs.
typedef struct {
  uint start;
  uint row_stride;
  uint mcu_stride;
  uint mcu_row_stride;
  uint component;
} JpegBlockPlace;

typedef struct {
  Divisor blocks_per_mcu;
  Divisor mcus_across;
  long blocks;
  JpegBlockPlace places[kJpegMostBlocksPerMcu];
} JpegIdctParams;

#ifdef __OPENCL_VERSION__

// Down each column. Weights have 13 bits of fraction. It is unsigned so that any file may overflow.
INLINE void Transform(uint8* v, int shift) {
  const uint8 half_unit = (uint8)(1U << (shift - 1));
  const uint8 sum = (v[0] + v[4]) * 8192U + half_unit;
  const uint8 difference = (v[0] - v[4]) * 8192U + half_unit;
  const uint8 outer = v[2] * 10703U + v[6] * 4433U;
  const uint8 inner = v[2] * 4433U - v[6] * 10704U;
  const uint8 even[4] = {sum + outer, difference + inner, difference - inner, sum - outer};
  const uint8 odd[4] = {v[1] * 11363U + v[3] * 9633U + v[5] * 6437U + v[7] * 2260U,
                        v[1] * 9633U - v[3] * 2259U - v[5] * 11362U - v[7] * 6436U,
                        v[1] * 6437U - v[3] * 11362U + v[5] * 2261U + v[7] * 9633U,
                        v[1] * 2260U - v[3] * 6436U + v[5] * 9633U - v[7] * 11363U};
  UNROLL for (int i = 0; i < 4; ++i) {
    v[i] = as_uint8(as_int8(even[i] + odd[i]) >> shift);
    v[7 - i] = as_uint8(as_int8(even[i] - odd[i]) >> shift);
  }
}

#define LANE_OF_EACH(v, s) (uint8)(v[0].s, v[1].s, v[2].s, v[3].s, v[4].s, v[5].s, v[6].s, v[7].s)

INLINE void Transpose(uint8* v) {
  const uint8 turned[8] = {LANE_OF_EACH(v, s0), LANE_OF_EACH(v, s1), LANE_OF_EACH(v, s2),
                           LANE_OF_EACH(v, s3), LANE_OF_EACH(v, s4), LANE_OF_EACH(v, s5),
                           LANE_OF_EACH(v, s6), LANE_OF_EACH(v, s7)};
  UNROLL for (int i = 0; i < 8; ++i) v[i] = turned[i];
}

// Not 0 if some value needs more than `bits` bits, its sign included.
INLINE uint Excess(const uint8* v, int bits) {
  uint8 all = 0;
  UNROLL for (int i = 0; i < 8; ++i) all |= v[i] + (1U << (bits - 1));
  const uint4 four = all.lo | all.hi;
  return (four.x | four.y | four.z | four.w) >> bits;
}

KERNEL(jpeg_idct) {
  FIND_ROW(JpegIdctParams);
  const uint block = group * GROUP + ITEM;
  if (block >= params->blocks) return;
  uint mcu = block;
  global const JpegBlockPlace* const place =
      &params->places[TakeDigit(&mcu, params->blocks_per_mcu)];
  const uint mcu_column = TakeDigit(&mcu, params->mcus_across);

  global const short8* const coefficients = (global const short8*)OPERAND(1) + (ulong)block * 8;
  global const ushort8* const steps = (global const ushort8*)CONSTANT(2) + place->component * 8;
  uint8 v[8];
  UNROLL for (int i = 0; i < 8; ++i) {
    v[i] = as_uint8(convert_int8(coefficients[i])) * convert_uint8(steps[i]);
  }
  // libjpeg-turbo's SIMD code adds pairs of each pass's inputs in 16 bits, and its C code wraps
  // results at 10 bits. No encoder goes that far, and within it they agree.
  uint excess = Excess(v, 15);
  Transform(v, 11);
  excess |= Excess(v, 15);
  Transpose(v);
  Transform(v, 18);
  excess |= Excess(v, 10);
  Transpose(v);
  if (excess != 0) atomic_or((global uint*)OPERAND(3), (uint)kJpegOutOfRange);

  const uint row_stride = place->row_stride;
  global uchar* const corner =
      OPERAND(0) + (place->start + mcu * place->mcu_row_stride + mcu_column * place->mcu_stride);
  UNROLL for (int i = 0; i < 8; ++i) {
    *(global uint2*)(corner + i * row_stride) = as_uint2(convert_uchar8_sat(as_int8(v[i] + 128U)));
  }
}

#endif
