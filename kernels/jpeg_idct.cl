// JPEG, sixth launch. A work-item decodes one wanted block's coefficients, dequantizes them, and
// takes their inverse DCT with the constants and roundings of libjpeg's accurate integer method.
//
// Operands: the outline, the stream, the planes of samples, the blocks' starts, the status, 64
// ushort steps per component. Options: PTX.
#include "kernels/lib/jpeg_scan.h"

// The wanted blocks of one component. A work-group keeps to one plane.
typedef struct {
  Divisor blocks_across;
  uint blocks;
  uint first_group;
  // In bytes, among the planes.
  uint start;
  // Of its first block, in the whole component.
  uint column;
  uint row;
  // Its blocks in an MCU, and how many come before them.
  uint across;
  uint down;
  uint first_in_mcu;
  uint ac_table;
} JpegPlane;

typedef struct {
  JpegPlane planes[3];
  uint mcus_across;
  uint blocks_per_mcu;
  uint first_wanted;
} JpegIdctParams;

#ifdef __OPENCL_VERSION__
#include "kernels/lib/jpeg_zigzag.h"

// In vectors of eight shorts. The spare one puts neighbours in different banks.
enum { kBlockPitch = 9 };

// `coefficients` are zero, and in zigzag order. jpeg_starts has checked the block.
INLINE void DecodeAc(local const uint4* table, global const uint* stream, uint bit,
                     local short* coefficients) {
  uint word = bit / 32;
  uint high = stream[word];
  uint low = stream[word + 1];
  word += 2;
  uint ahead = stream[word];
  uint used = bit % 32;
  uint zigzag = 0;
  do {
    const uint bits = FunnelLeft(high, low, used);
    uint symbol = EntryAt(table, 0, bits, 32 - kJpegQuickBits);
    if ((symbol & kLonger) != 0) symbol = EntryAt(table, LongerOffset(symbol), bits, symbol);
    zigzag = min(zigzag + (symbol >> 24), 64U);
    coefficients[zigzag] = (short)ValueOf(bits, symbol >> 8, symbol >> 16);
    used = used % 32 + (symbol & 255);
    if (used >= 32) {
      high = low;
      low = ahead;
      ahead = stream[++word];
    }
  } while (zigzag < 63);
}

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
  local uint4 table[sizeof(JpegTable) / 16];
  local short8 blocks[GROUP * kBlockPitch];
  global const JpegOutline* const outline = (global const JpegOutline*)OPERAND(0);
  const int component = (group >= params->planes[1].first_group ? 1 : 0) +
                        (group >= params->planes[2].first_group ? 1 : 0);
  global const JpegPlane* const plane = &params->planes[component];
  CopyVectors(outline->values + plane->ac_table, table, sizeof(JpegTable) / 16);
  local short8* const block = blocks + ITEM * kBlockPitch;
  UNROLL for (int i = 0; i < 8; ++i) block[i] = 0;
  barrier(CLK_LOCAL_MEM_FENCE);

  uint row = (group - plane->first_group) * GROUP + ITEM;
  if (row >= plane->blocks) return;
  const uint column = TakeDigit(&row, plane->blocks_across);
  // After a fault the blocks stay zero, so that nothing stale can reach an output.
  uint faults = outline->early_faults | outline->late_faults;
  if (faults == 0) {
    const uint x = plane->column + column;
    const uint y = plane->row + row;
    const uint mcu = y / plane->down * params->mcus_across + x / plane->across;
    const uint index = mcu * params->blocks_per_mcu + plane->first_in_mcu +
                       y % plane->down * plane->across + x % plane->across;
    const uint2 start = ((global const uint2*)OPERAND(3))[index - params->first_wanted];
    *(local short*)block = (short)start.y;
    DecodeAc(table, (global const uint*)OPERAND(1), start.x, (local short*)block);
  }

  int zigzag[64];
  UNROLL for (int i = 0; i < 8; ++i) vstore8(convert_int8(block[i]), i, zigzag);
  global const ushort8* const steps = (global const ushort8*)CONSTANT(5) + component * 8;
  uint8 v[8];
  UNROLL for (int i = 0; i < 8; ++i) {
    int line[8];
    UNROLL for (int j = 0; j < 8; ++j) line[j] = zigzag[ZigzagAt(i, j)];
    v[i] = as_uint8(vload8(0, line)) * convert_uint8(steps[i]);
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
  if (excess != 0) faults = kJpegOutOfRange;
  if (faults != 0) atomic_or((global uint*)OPERAND(4), faults);

  const uint row_stride = 8 * (uint)plane->blocks_across.size;
  global uchar* const corner = OPERAND(2) + (plane->start + 8 * (row * row_stride + column));
  UNROLL for (int i = 0; i < 8; ++i) {
    const int8 s = as_int8(v[i] + 128U);
    *(global uint2*)(corner + i * row_stride) =
        (uint2)(PackBytes(s.s0, s.s1, s.s2, s.s3), PackBytes(s.s4, s.s5, s.s6, s.s7));
  }
}

#endif
