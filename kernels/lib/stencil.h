// What the stencil's kernels share. Each folds a pixel's neighbourhood into one value.
//
// Operands: the output, the images, the weights, the border value, and with BLEND the originals.
// Options: FOLD; HALF_UP, to round the fold as OpenCV's fixed point does; BLEND.
#pragma once

#include "kernels/lib/fold.h"

// What becomes of the original pixel, by its `excess` over the rounded fold.
typedef enum {
  kBlendNone,
  // Where |excess| >= level, the pixel gains `above` times its excess.
  kBlendSharpen,
  // excess > level ? above : below
  kBlendCompare,
} BlendKind;

typedef struct {
  ImageStore store;
  ImageLayout source;
  int border;
  int width;
  int height;
  // The result is the fold of (tap - source_zero), times scale, plus output_zero.
  float source_zero;
  float scale;
  float output_zero;
  // A bilateral tap's weight is 2^(falloff * distance^2) times that of its place.
  float falloff;
  // For BLEND. The originals are of the type OWN.
  float level;
  float above;
  float below;
  ImageLayout originals;
} StencilParams;

#ifdef __OPENCL_VERSION__
#include "kernels/lib/types.h"

// The result, from a fold that is scaled but not yet rounded.
INLINE float Blended(global const StencilParams* params, float original, float folded) {
  if (HALF_UP) folded = floor(folded + 0.5f);
  if (BLEND == kBlendNone) return folded;
  const float excess = original - (HALF_UP ? folded : RoundTo(OWN, folded));
  if (BLEND == kBlendCompare) return excess > params->level ? params->above : params->below;
  return fabs(excess) < params->level ? original : fma(excess, params->above, original);
}

// All of a type's bits but its sign.
INLINE int MagnitudeMask(int type) { return INT_MAX >> (32 - 8 * SIZE_OF(type)); }

// The bits that an element of this rank has. Those above the type's size are junk.
INLINE uint BitsOfRank(int type, int rank) {
  return type <= INT32 ? rank : rank ^ (rank >> 31 & MagnitudeMask(type));
}

// An int that orders elements as their values do. A NaN is highest, but lowest for a minimum.
INLINE int RankOf(int type, uint bits) {
  if (type == UINT8 || type == UINT16) return bits;
  const int extended = SIZE_OF(type) == 1   ? (char)bits
                       : SIZE_OF(type) == 2 ? (short)bits
                                            : (int)bits;
  const int mask = MagnitudeMask(type);
  const int infinity = type == FLOAT32 ? 0x7f800000 : type == FLOAT16 ? 0x7c00 : 0x7f80;
  if (type > INT32 && (extended & mask) > infinity) return FOLD == kFoldMin ? ~mask : mask;
  return BitsOfRank(type, extended);
}

#endif
