// The JPEG encoder's last launch. A work-group copies one piece to its place in the file, with a
// zero after each 0xff.
//
// Operands: the pieces, their slots, the file, its length.
#include "kernels/lib/jpeg_pieces.h"

#ifdef __OPENCL_VERSION__
#include "kernels/lib/group_sum.h"
#include "kernels/lib/jpeg_stuffing.h"

KERNEL(jpeg_stuff) {
  FIND_ROW(JpegLayout);
  local uint sums[kGroupSumWords];
  global const JpegPiece* const piece = (global const JpegPiece*)OPERAND(0) + group;
  global const uint* const slot = (global const uint*)OPERAND(1) + group * params->slot_words;
  const uint skip = piece->skip;
  const int bytes = *(global const uint*)OPERAND(3) == 0 ? 0 : (int)BytesOfPiece(piece->bits, skip);

  uint offset = piece->offset;
  for (int first = 0; first < bytes; first += 4 * GROUP) {
    const int at = first + 4 * ITEM;
    const int left = bytes - at;
    uint word = left > 0 ? BitsFrom(slot, skip + 8 * at) : 0;
    if (left > 0 && left <= 4) word |= piece->fill << (32 - 8 * left);
    const uint zeros_before = SumBefore(popcount(FullBytes(word)), sums);
    global uchar* to = OPERAND(2) + (offset + at + zeros_before);
    UNROLL for (int i = 0; i < 4; ++i) {
      const uchar byte = (uchar)(word >> (24 - 8 * i));
      if (i < left) *to++ = byte;
      if (byte == 0xff) *to++ = 0;
    }
    offset += SumOfAll(sums);
  }
}

#endif
