// The JPEG encoder's second launch. One work-group finds each piece's place in the file, and stores
// what goes before and after the pieces. If the file does not fit, its length is 0.
//
// Operands: the pieces, their slots, the file, its length, whether it failed, the header.
#include "kernels/lib/jpeg_pieces.h"

#ifdef __OPENCL_VERSION__
#include "kernels/lib/group_sum.h"

// Sets the piece's `skip` and `fill`, and gives its bytes once they are stuffed.
INLINE uint Align(global JpegPiece* piece, global const uint* slot, uint slot_words, uint start,
                  bool is_last) {
  const uint skip = -start % 8;
  const uint bytes = BytesOfPiece(piece->bits, skip);
  uint stuffed = bytes + piece->full_bytes[skip];
  uint fill = 0;
  const uint rest = (piece->bits - skip) % 8;
  if (bytes > 0 && rest > 0) {
    // Ones follow the last piece, which alone may be shorter than a byte.
    const uint next = is_last ? 0xff : slot[slot_words] >> 24 | 0xff >> min(piece[1].bits, 8U);
    fill = next >> rest;
    stuffed += (BitsFrom(slot, piece->bits - rest) >> 24 | fill) == 0xff ? 1 : 0;
  }
  piece->skip = skip;
  piece->fill = fill;
  return stuffed;
}

KERNEL(jpeg_join) {
  FIND_ROW(JpegLayout);
  local uint sums[kGroupSumWords];
  global JpegPiece* const pieces = (global JpegPiece*)OPERAND(0);
  global uchar* const file = OPERAND(2);
  const uint count = params->pieces;
  for (uint i = ITEM; i < params->header_bytes; i += GROUP) file[i] = CONSTANT(5)[i];

  uint bit = 0;  // It may wrap: only its place in a byte matters.
  uint offset = params->header_bytes;
  uint missing = 0;
  for (uint first = 0; first < count; first += GROUP) {
    const uint i = first + ITEM;
    const uint bits = i < count ? pieces[i].bits : 0;
    missing += i < count && bits == 0 ? 1 : 0;
    const uint start = bit + SumBefore(bits, sums);
    bit += SumOfAll(sums);
    uint bytes = 0;
    if (i < count) {
      bytes = Align(pieces + i, (global const uint*)OPERAND(1) + i * params->slot_words,
                    params->slot_words, start, i + 1 == count);
    }
    const uint before = SumBefore(bytes, sums);
    if (i < count) pieces[i].offset = offset + before;
    offset += SumOfAll(sums);
  }
  SumBefore(missing, sums);

  if (ITEM != 0) return;
  const bool fits = SumOfAll(sums) == 0 && offset + 2 <= params->file_bytes;
  if (fits) vstore2((uchar2)(0xff, 0xd9), 0, file + offset);
  *(global uint*)OPERAND(3) = fits ? offset + 2 : 0;
  *(global uint*)OPERAND(4) = fits ? 0 : 1;
}

#endif
