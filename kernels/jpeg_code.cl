// The JPEG encoder's first launch. A work-group turns a run of MCUs into a piece of Huffman code,
// with the arithmetic of libjpeg's defaults. A work-item takes one block. The group starts one MCU
// early, for the DC values that its first differences are from.
//
// Operands: the pieces, their slots, the dense image, JpegCodeTables.
// Options: CHANNELS; ACROSS and DOWN, an MCU's blocks of luma; BLOCK_WORDS, the room for code; PTX.
#include "kernels/lib/jpeg_pieces.h"

// A code's index is its run of zeros times kJpegSizes, plus its value's bits. DC codes come last.
enum { kJpegSizes = 11, kJpegDcRun = 16, kJpegCodes = kJpegDcRun * kJpegSizes + 12 };
enum { kJpegLengthBits = 5 };
// The spare word puts neighbours in different banks.
enum { kJpegCoefficientWords = 33 };

// For luma, and for chroma.
typedef struct {
  // Row by row, a little over the inverse of 8 times each step, so that halves round away from 0.
  float reciprocals[2][64];
  // Each has room for its value after it. Below that is the length of both.
  uint codes[2][kJpegCodes];
} JpegCodeTables;

typedef struct {
  Divisor mcus_across;
  int mcus;
  int width;
  int height;
  uint slot_words;
} JpegCodeParams;

#ifdef __OPENCL_VERSION__
#include "kernels/lib/bytes.h"
#include "kernels/lib/group_sum.h"
#include "kernels/lib/jpeg_zigzag.h"

enum {
  kLumaBlocks = ACROSS * DOWN,
  kMcuBlocks = CHANNELS == 1 ? 1 : kLumaBlocks + 2,
  kMcus = GROUP / kMcuBlocks,
  kSampleWords = 17,
  kCoefficientPitch = 2 * kJpegCoefficientWords,
  // In place of the DC value of a block that only fills its MCU.
  kOutside = SHRT_MIN,
};

// Eight pixels from `x` on. The row's last repeats.
INLINE void LoadPixels(global const uchar* row, int x, int width, uint* words) {
  if (x + 8 <= width) {
    const int skip = Misalignment(row + x * CHANNELS, 4);
    global const uint* const from = (global const uint*)(row + x * CHANNELS - skip);
    UNROLL for (int i = 0; i < 2 * CHANNELS; ++i) words[i] = Funnel(from[i], from[i + 1], 8 * skip);
    return;
  }
  UNROLL for (int i = 0; i < 2 * CHANNELS; ++i) words[i] = 0;
  UNROLL for (int i = 0; i < 8 * CHANNELS; ++i) {
    const uint byte = row[min(x + i / CHANNELS, width - 1) * CHANNELS + i % CHANNELS];
    words[i / 4] |= byte << i % 4 * 8;
  }
}

INLINE int SampleOf(const uint* words, int index) { return ByteOf(words[index / 4], index % 4); }

// Of eight pixels: gives their luma, and adds their chroma to the sums.
INLINE uint2 ToYCbCr(const uint* words, int* blue_sums, int* red_sums) {
#if CHANNELS == 1
  return (uint2)(words[0], words[1]);
#else
  const int middle = (128 << 16) + 32767;
  int luma[8];
  UNROLL for (int i = 0; i < 8; ++i) {
    const int red = SampleOf(words, i * CHANNELS);
    const int green = SampleOf(words, i * CHANNELS + 1);
    const int blue = SampleOf(words, i * CHANNELS + 2);
    luma[i] = (19595 * red + 38470 * green + 7471 * blue + 32768) >> 16;
    blue_sums[i / ACROSS] += (32768 * blue - 11059 * red - 21709 * green + middle) >> 16;
    red_sums[i / ACROSS] += (32768 * red - 27439 * green - 5329 * blue + middle) >> 16;
  }
  return (uint2)(PackBytes(luma[0], luma[1], luma[2], luma[3]),
                 PackBytes(luma[4], luma[5], luma[6], luma[7]));
#endif
}

// Means round down and up in turn.
INLINE void StoreChroma(const int* sums, local uint* to) {
  const int shift = ACROSS + DOWN - 2;
  const int even = DOWN - 1;
  const int odd = even + ACROSS - 1;
  UNROLL for (int i = 0; i < 8 / ACROSS; i += 4) {
    to[i / 4] = PackBytes((sums[i] + even) >> shift, (sums[i + 1] + odd) >> shift,
                          (sums[i + 2] + even) >> shift, (sums[i + 3] + odd) >> shift);
  }
}

// The column and row of an MCU, or of the nearest in the image.
INLINE int2 McuAt(global const JpegCodeParams* params, int mcu) {
  uint row = clamp(mcu, 0, params->mcus - 1);
  const uint column = TakeDigit(&row, params->mcus_across);
  return (int2)((int)column, (int)row);
}

// Fills each block's samples. A work-item takes eight columns of the rows of one chroma row.
INLINE void StageSamples(global const JpegCodeParams* params, global const uchar* image,
                         int first_mcu, local uint* samples) {
  const int width = params->width;
  const int height = params->height;
  for (int patch = ITEM; patch < 8 * kMcus * ACROSS; patch += GROUP) {
    const int line = patch / (kMcus * ACROSS);
    const int mcu = patch / ACROSS % kMcus;
    const int part = patch % ACROSS;
    const int2 at = McuAt(params, first_mcu + mcu);
    const int y = (8 * at.y + line) * DOWN;
    // Below the image, luma and chroma each repeat their own last row.
    const int top = min(y, (height - 1) & -DOWN);
    uint words[DOWN][2 * CHANNELS];
    UNROLL for (int i = 0; i < DOWN; ++i) {
      LoadPixels(image + (long)min(top + i, height - 1) * (width * CHANNELS),
                 8 * (at.x * ACROSS + part), width, words[i]);
    }
    int blue_sums[8 / ACROSS] = {0};
    int red_sums[8 / ACROSS] = {0};
    uint2 luma[DOWN];
    UNROLL for (int i = 0; i < DOWN; ++i) luma[i] = ToYCbCr(words[i], blue_sums, red_sums);
    if (y >= height) luma[0] = luma[DOWN - 1];

    local uint* const blocks = samples + mcu * kMcuBlocks * kSampleWords;
    local uint* const rows = blocks + (line * DOWN / 8 * ACROSS + part) * kSampleWords;
    UNROLL for (int i = 0; i < DOWN; ++i) vstore2(luma[i], line * DOWN % 8 + i, rows);
    if (CHANNELS > 1) {
      StoreChroma(blue_sums, blocks + kLumaBlocks * kSampleWords + 2 * line + part);
      StoreChroma(red_sums, blocks + (kLumaBlocks + 1) * kSampleWords + 2 * line + part);
    }
  }
}

// Of eight values that are `stride` apart. Weights have 13 bits of fraction.
INLINE void ForwardDct(int* v, int stride, int shift) {
  int even[4];
  int odd[4];
  UNROLL for (int i = 0; i < 4; ++i) {
    even[i] = v[i * stride] + v[(7 - i) * stride];
    odd[i] = v[i * stride] - v[(7 - i) * stride];
  }
  const int outer = even[0] - even[3];
  const int inner = even[1] - even[2];
  const int sums[8] = {((even[0] + even[3]) + (even[1] + even[2])) * 8192,
                       odd[0] * 11363 + odd[1] * 9633 + odd[2] * 6437 + odd[3] * 2260,
                       outer * 10703 + inner * 4433,
                       odd[0] * 9633 - odd[1] * 2259 - odd[2] * 11362 - odd[3] * 6436,
                       ((even[0] + even[3]) - (even[1] + even[2])) * 8192,
                       odd[0] * 6437 - odd[1] * 11362 + odd[2] * 2261 + odd[3] * 9633,
                       outer * 4433 - inner * 10704,
                       odd[0] * 2260 - odd[1] * 6436 + odd[2] * 9633 - odd[3] * 11363};
  UNROLL for (int i = 0; i < 8; ++i) v[i * stride] = (sums[i] + (1 << (shift - 1))) >> shift;
}

// Stores a block's quantized coefficients in zigzag order. Gives a bit for each AC coefficient that
// is not 0, from the top down.
INLINE ulong Quantize(local const uint* samples, global const float4* reciprocals,
                      local short* coefficients) {
  int v[64];
  UNROLL for (int i = 0; i < 64; ++i) v[i] = ByteOf(samples[i / 4], i % 4);
  UNROLL for (int i = 0; i < 8; ++i) ForwardDct(v + 8 * i, 1, 11);
  UNROLL for (int i = 0; i < 8; ++i) ForwardDct(v + i, 8, 15);
  v[0] -= 64 * 128;
  // A sum with this is rounded to a whole number, which its low bits then hold.
  const float rounder = 0x1.8p23f;
  uint present[2] = {0, 0};
  float factors[4];
  UNROLL for (int i = 0; i < 64; ++i) {
    if (i % 4 == 0) vstore4(reciprocals[i / 4], 0, factors);
    const float rounded = fma((float)v[i], factors[i % 4], rounder);
    const int place = ZigzagAt(i / 8, i % 8);
    coefficients[place] = (short)as_int(rounded);
    present[place / 32] |= rounded != rounder ? 0x80000000U >> place % 32 : 0;
  }
  return upsample(present[0], present[1]) << 1;
}

// Unless it `stores`, it only counts the bits, in `used`.
typedef struct {
  bool stores;
  uint used;
  ulong bits;
  local uint* next;
} BitWriter;

INLINE void Put(BitWriter* writer, local const uint* codes, int run, int value) {
  const int size = 32 - (int)clz(abs(value));
  const uint code = codes[run * kJpegSizes + size];
  const uint length = code % (1 << kJpegLengthBits);
  writer->used += length;
  if (!writer->stores) return;
  const uint value_bits = (uint)(value + (value >> 31)) & ((1U << size) - 1);
  writer->bits = writer->bits << length | code >> kJpegLengthBits | value_bits;
  if (writer->used < 32) return;
  writer->used -= 32;
  atomic_or(writer->next++, (uint)(writer->bits >> writer->used));
}

INLINE void PutBlock(BitWriter* writer, local const uint* codes, int dc_difference, ulong present,
                     local const short* coefficients) {
  Put(writer, codes, kJpegDcRun, dc_difference);
  int place = 0;
  while (present != 0) {
    // After 15 zeros a 16th is coded as a value.
    const int run = min((int)clz(present), 15);
    present <<= run + 1;
    place += run + 1;
    Put(writer, codes, run, coefficients[place]);
  }
  if (place < 63) Put(writer, codes, 0, 0);
}

// From the DC value of the component's block before this work-item's.
INLINE int DcDifference(local const short* coefficients, bool first_mcu) {
  const int own = coefficients[ITEM * kCoefficientPitch];
  const int block = ITEM % kMcuBlocks;
  const bool is_first = block == 0 || block >= kLumaBlocks;
  if (own == kOutside) return 0;
  if (is_first && first_mcu) return own;
  int before = !is_first ? ITEM - 1 : ITEM - kMcuBlocks + (block == 0 ? kLumaBlocks - 1 : 0);
  while (coefficients[before * kCoefficientPitch] == kOutside) --before;
  return own - coefficients[before * kCoefficientPitch];
}

// Counts the runs of eight ones that start in `word`, by the bit of a byte at which they do.
INLINE void CountFullBytes(uint word, uint next_word, local uint* counts) {
  ulong ones = upsample(word, next_word);
  UNROLL for (int length = 1; length < 8; length *= 2) ones &= ones << length;
  for (uint left = (uint)(ones >> 32); left != 0; left ^= 0x80000000U >> clz(left)) {
    atomic_inc(&counts[clz(left) % 8]);
  }
}

KERNEL(jpeg_code) {
  FIND_ROW(JpegCodeParams);
  // First the samples, and then the piece.
  local uint words[GROUP * BLOCK_WORDS];
  local short coefficients[GROUP * kCoefficientPitch];
  local uint codes[2 * kJpegCodes];
  local uint sums[kGroupSumWords];
  local uint full_bytes[8];
  global const JpegCodeTables* const given = (global const JpegCodeTables*)CONSTANT(3);
  for (int i = ITEM; i < 2 * kJpegCodes; i += GROUP) {
    codes[i] = ((global const uint*)given->codes)[i];
  }
  if (ITEM < 8) full_bytes[ITEM] = 0;
  const int first_mcu = (int)group * (kMcus - 1) - 1;
  StageSamples(params, OPERAND(2), first_mcu, words);
  barrier(CLK_LOCAL_MEM_FENCE);

  const int mcu = first_mcu + ITEM / kMcuBlocks;
  const int block = ITEM % kMcuBlocks;
  const int table = block < kLumaBlocks ? 0 : 1;
  const bool has_block = ITEM < kMcus * kMcuBlocks && mcu < params->mcus;
  const int2 at = McuAt(params, mcu);
  const bool is_outside = table == 0 && (8 * (at.x * ACROSS + block % ACROSS) >= params->width ||
                                         8 * (at.y * DOWN + block / ACROSS) >= params->height);
  local short* const own = coefficients + ITEM * kCoefficientPitch;
  ulong present = 0;
  if (has_block && !is_outside) {
    present =
        Quantize(words + ITEM * kSampleWords, (global const float4*)given->reciprocals[table], own);
  } else {
    own[0] = kOutside;
  }
  barrier(CLK_LOCAL_MEM_FENCE);

  UNROLL for (int i = 0; i < BLOCK_WORDS; ++i) words[i * GROUP + ITEM] = 0;
  const bool is_coded = has_block && ITEM >= kMcuBlocks;
  const int dc_difference = is_coded ? DcDifference(coefficients, mcu == 0) : 0;
  BitWriter counter = {false, 0, 0, words};
  if (is_coded) PutBlock(&counter, codes + table * kJpegCodes, dc_difference, present, own);
  const uint start = SumBefore(counter.used, sums);
  const uint bits = SumOfAll(sums);
  const uint used_words = (bits + 31) / 32;
  const bool fits = used_words < params->slot_words;
  if (is_coded && fits) {
    BitWriter writer = {true, start % 32, 0, words + start / 32};
    PutBlock(&writer, codes + table * kJpegCodes, dc_difference, present, own);
    atomic_or(writer.next, (uint)(writer.bits << (32 - writer.used)));
  }
  barrier(CLK_LOCAL_MEM_FENCE);

  global uint* const slot = (global uint*)OPERAND(1) + group * params->slot_words;
  for (uint i = ITEM; i <= used_words && fits; i += GROUP) {
    slot[i] = words[i];
    if (i < used_words) CountFullBytes(words[i], words[i + 1], full_bytes);
  }
  barrier(CLK_LOCAL_MEM_FENCE);

  global JpegPiece* const piece = (global JpegPiece*)OPERAND(0) + group;
  if (ITEM < 8) piece->full_bytes[ITEM] = full_bytes[ITEM];
  if (ITEM == 0) piece->bits = fits ? bits : 0;
}

#endif
