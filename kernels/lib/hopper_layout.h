// How kernels/hopper_conv.cl wants its weights. docs/convolution.md describes the method.
//
// A tap's depth is cut into blocks of CHUNKS chunks of 16 bytes. The weights of one panel and block
// come in stages of STAGE_TAPS taps, as [8 groups of columns][tap][part][chunk][8 columns]. With
// PARTS, each input channel's factor follows the last stage.
//
// Options: SRC; WINDOW, the taps each way; FOLDED, if the taps across count as depth, for thin
// pixels; CHUNKS; PARTS, the scaled FLOAT16s that stand for a FLOAT32, or 0 for FLOAT16s.
#pragma once

#include "kernels/lib/conv.h"

#ifdef __OPENCL_VERSION__

#define TAPS (FOLDED ? WINDOW : WINDOW * WINDOW)
#define STAGE_TAPS (FOLDED || (WINDOW == 3 && PARTS < 2) ? WINDOW : 1)
#define STORED_PARTS (PARTS == 2 ? 2 : 1)
// In elements.
#define CHUNK 8
#define BLOCK (CHUNKS * CHUNK)
// In chunks.
#define EIGHT_COLUMNS (STAGE_TAPS * STORED_PARTS * CHUNKS * 8)
#define WEIGHT_STAGE (kPanel / 8 * EIGHT_COLUMNS)

// The largest of the values that share a scale goes to this power of 2 or under twice that.
#define TOP_EXPONENT 14

// An element's place in its block. FLOAT32s are read in fours, which neighbours have side by side.
INLINE int PlaceInBlock(int chunk, int element) {
  return PARTS ? element / 4 * (BLOCK / 2) + chunk * 4 + element % 4 : chunk * CHUNK + element;
}

// Orders finite values by their exponent, which is one under its top byte. Others come lowest.
INLINE uint Magnitude(float value) { return (as_uint(value) << 1) + (1U << 24); }

#endif
