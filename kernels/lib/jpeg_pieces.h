// What the JPEG encoder's launches hand on. A piece is the code of a run of MCUs, before stuffing.
// Each starts at the top bit of a slot of its own, and at least a word of zeros follows it.
#pragma once

#include "kernels/lib/params.h"

typedef struct {
  // From jpeg_code. 0 if they did not fit in the slot.
  uint bits;
  // Its whole bytes that are 0xff, if the first byte starts at bit 0, at bit 1 and so on.
  uint full_bytes[8];
  // From jpeg_join. A piece stores the bytes that start within it, from `offset` in the file on.
  uint offset;
  // The bits before its first byte.
  uint skip;
  // The bits of its last byte that follow the piece.
  uint fill;
} JpegPiece;

typedef struct {
  uint pieces;
  uint slot_words;
  uint header_bytes;
  // The room for the whole file.
  uint file_bytes;
} JpegLayout;

#ifdef __OPENCL_VERSION__
#include "kernels/lib/batch.h"

// The 32 bits from `bit` on.
INLINE uint BitsFrom(global const uint* slot, uint bit) {
  return (uint)(upsample(slot[bit / 32], slot[bit / 32 + 1]) << bit % 32 >> 32);
}

INLINE uint BytesOfPiece(uint bits, uint skip) { return (bits + 7 - skip) / 8; }

#endif
