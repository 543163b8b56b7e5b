// Adjusts pixels, as they are loaded, by what an earlier launch measured of their image.
//
// Options: LANES, the pixels' channels. Kernels pass their option ADJUST as `kind`.
#pragma once

typedef enum {
  kAdjustNothing,
  // `first` has a table of 256 bytes for each image and colour.
  kAdjustByTables,
  // Floats only. `first` has each image's and channel's mean, and `second` a factor of contrast.
  kAdjustByMeans,
  // Floats only. `first` and `second` have each image's and channel's lowest and highest value.
  kAdjustByRanges,
} AdjustKind;

enum { kLevels = 256 };

#ifdef __OPENCL_VERSION__
#include "kernels/lib/color_steps.h"

// The last of two or four channels is alpha.
#define COLORS (LANES - (LANES + 1) % 2)

// Floats fall into levels as torchvision makes bytes of them.
INLINE uint LevelOf(int type, float value) {
  if (type == UINT8) return BitsOfFloat(UINT8, value) & 255;
  return (uint)Saturate(UINT8, value * 255.999f);
}

INLINE void AdjustPixel(int kind, int type, global const uchar* first, global const uchar* second,
                        uint image, float* pixel) {
  if (kind == kAdjustNothing) return;
  global const float* const firsts = (global const float*)first + (long)image * LANES;
  global const float* const seconds = (global const float*)second;
  UNROLL for (int c = 0; c < COLORS; ++c) {
    if (kind == kAdjustByTables) {
      global const uchar* const tables = first + (long)image * (COLORS * kLevels);
      pixel[c] = LoadFloat(UINT8, tables + LevelOf(type, pixel[c]) + c * kLevels);
      if (type != UINT8) pixel[c] *= 1.0f / 255;
    } else if (kind == kAdjustByMeans) {
      const float grey =
          COLORS == 1 ? firsts[0] : 0.2989f * firsts[0] + 0.587f * firsts[1] + 0.114f * firsts[2];
      pixel[c] = Enhance(grey, pixel[c], seconds[0], 1);
    } else {
      const float range = seconds[(long)image * LANES + c] - firsts[c];
      pixel[c] = Enhance(0, range == 0 ? pixel[c] : (pixel[c] - firsts[c]) / range, 1, 1);
    }
    if (type != UINT8) pixel[c] = RoundTo(type, pixel[c]);
  }
}

#endif
