// The order of packed weights within a chunk of a panel.
//
// Options: SRC; CHUNK; MMA, for the tensor cores' order; ROUND, to 10-bit mantissas.
#pragma once

#include "kernels/lib/conv.h"

typedef struct {
  int column;
  int channel;
} PackedPlace;

INLINE PackedPlace PlaceInChunk(int index) {
  if (!MMA) return (PackedPlace){index % kPanel, index / kPanel};
  // A lane gets two columns from each block of eight. Shuffled so, two blocks give it four in a
  // row.
  const int slot = index / CHUNK;
  return (PackedPlace){(slot & ~14) | (slot & 6) << 1 | (slot & 8) >> 2, index % CHUNK};
}

// A chunk is 16 bytes a column: eight FLOAT16s or four FLOAT32s.
INLINE void WritePacked(float value, global uchar* packed, long index) {
  if (CHUNK == 8) {
    vstore_half_rte(value, index, (global half*)packed);
  } else {
    ((global float*)packed)[index] = ROUND ? ROUND_TO_TF32(value, as_uint, as_float) : value;
  }
}
