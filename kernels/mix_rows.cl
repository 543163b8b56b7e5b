// Mixes each row of a dense tensor with the row before it, and the first with the last. Each
// work-item fills aligned 16-byte chunks of the output.
//
// Operands: output, input. Options: CHUNKS per work-item; WIDE; TYPE; CUT, which takes a box from
// the other row where the kernel would otherwise take a weighted sum.
#include "kernels/lib/params.h"

typedef struct {
  long rows;
  long row_bytes;
  long chunks;
  Divisor chunks_per_row;
  // For CUT, a row is planes of `lines` lines, each of `columns` elements.
  Divisor columns;
  Divisor lines;
  long box_left;
  long box_right;
  int box_top;
  int box_bottom;
  // For the sum.
  float own_weight;
  float other_weight;
} MixRowsParams;

#ifdef __OPENCL_VERSION__
#include "kernels/lib/bytes.h"
#include "kernels/lib/types.h"

#define SIZE SIZE_OF(TYPE)

// The bits of the next word's elements that lie in the box. Moves the place on by that word.
INLINE uint MaskOfWord(global const MixRowsParams* params, Index* column, int* line) {
  uint mask = 0;
  UNROLL for (int byte = 0; byte < 4; byte += SIZE) {
    const bool inside = (*column >= (Index)params->box_left) &
                        (*column < (Index)params->box_right) & (*line >= params->box_top) &
                        (*line < params->box_bottom);
    mask |= inside ? LowBytes(~0U, SIZE) << 8 * byte : 0;
    const bool line_ends = *column + 1 == (Index)params->columns.size;
    *column = line_ends ? 0 : *column + 1;
    *line += line_ends;
    *line = *line == (int)params->lines.size ? 0 : *line;
  }
  return mask;
}

INLINE uint4 MaskOfChunk(global const MixRowsParams* params, Index element) {
  const Index lines = DivideIndex(element, params->columns);
  Index column = element - lines * (Index)params->columns.size;
  int line = (int)(lines - DivideIndex(lines, params->lines) * (Index)params->lines.size);
  const uint x = MaskOfWord(params, &column, &line);
  const uint y = MaskOfWord(params, &column, &line);
  const uint z = MaskOfWord(params, &column, &line);
  const uint w = MaskOfWord(params, &column, &line);
  return (uint4)(x, y, z, w);
}

INLINE uint SumOfWords(uint own, uint other, float own_weight, float other_weight) {
  uint sums = 0;
  UNROLL for (int bit = 0; bit < 32; bit += 8 * SIZE) {
    const float sum = FloatOfBits(TYPE, LowBytes(own >> bit, SIZE)) * own_weight +
                      FloatOfBits(TYPE, LowBytes(other >> bit, SIZE)) * other_weight;
    sums |= LowBytes(BitsOfFloat(TYPE, Saturate(TYPE, sum)), SIZE) << bit;
  }
  return sums;
}

KERNEL(mix_rows) {
  FIND_ROW(MixRowsParams);
  global uchar* const output = OPERAND(0);
  global const uchar* const input = OPERAND(1);
  const Index row_bytes = (Index)params->row_bytes;

  uint4 own[CHUNKS];
  uint4 other[CHUNKS];
  uint4 masks[CHUNKS];
  Index at[CHUNKS];
  int bytes[CHUNKS];  // Under 16 at the ends of a row.
  UNROLL for (int i = 0; i < CHUNKS; ++i) {
    const Index wanted = (Index)group * (GROUP * CHUNKS) + i * GROUP + ITEM;
    const Index chunk = min(wanted, (Index)params->chunks - 1);
    const Index row = DivideIndex(chunk, params->chunks_per_row);
    const Index start = row * row_bytes;
    const Index aligned = 16 * (chunk - row * (Index)params->chunks_per_row.size) - (start & 15);
    const Index first = max(aligned, (Index)0);
    bytes[i] = wanted == chunk ? (int)(min(aligned + 16, row_bytes) - first) : 0;
    at[i] = start + first;
    const Index other_at = (row == 0 ? (Index)params->rows - 1 : row - 1) * row_bytes + first;
    masks[i] = CUT ? MaskOfChunk(params, first / SIZE) : (uint4)1;
    own[i] = other[i] = 0;
    if (bytes[i] > 0 && (masks[i].x & masks[i].y & masks[i].z & masks[i].w) != ~0U) {
      own[i] = LoadWords(input + at[i], 4);
    }
    if (bytes[i] > 0 && (masks[i].x | masks[i].y | masks[i].z | masks[i].w) != 0) {
      other[i] = LoadWords(input + other_at, 4);
    }
  }
  KeepLoadsTogether();
  const float own_weight = params->own_weight;
  const float other_weight = params->other_weight;
  UNROLL for (int i = 0; i < CHUNKS; ++i) {
    uint4 chunk = CUT ? (own[i] & ~masks[i]) | (other[i] & masks[i])
                      : (uint4)(SumOfWords(own[i].x, other[i].x, own_weight, other_weight),
                                SumOfWords(own[i].y, other[i].y, own_weight, other_weight),
                                SumOfWords(own[i].z, other[i].z, own_weight, other_weight),
                                SumOfWords(own[i].w, other[i].w, own_weight, other_weight));
    if (bytes[i] == 16) {
      *(global uint4*)(output + at[i]) = chunk;
    } else {
      NO_UNROLL for (int byte = 0; byte < bytes[i]; byte += 4, chunk = chunk.yzwx) {
        StorePart(chunk.x, 0, bytes[i] - byte, output + at[i] + byte);
      }
    }
  }
}

#endif
