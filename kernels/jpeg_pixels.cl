// JPEG, last launch: upsamples chroma and converts colours as libjpeg does, and turns the image
// upright. A work-group makes a square tile of the stored image, a patch for each work-item, and
// turns it in local memory.
//
// Operands: the image, the planes of samples. Options: PTX.
#include "kernels/lib/params.h"

typedef enum { kJpegGrey, kJpegYCbCr, kJpegRgb } JpegSpace;

// Patches start at multiples of their size in the stored image.
enum { kJpegPatchWidth = 8, kJpegPatchHeight = 2, kJpegTileSide = 64 };
enum { kJpegPatches = kJpegTileSide / kJpegPatchWidth * (kJpegTileSide / kJpegPatchHeight) };

typedef struct {
  Divisor tiles_across;
  // The window, in the stored image.
  int left;
  int top;
  int width;
  int height;
  // What makes it upright: the mirrors, and then the swap of rows and columns.
  int mirror_x;
  int mirror_y;
  int sideways;
  int space;
  // Where each plane would have the image's first sample, modulo 2^32.
  uint origins[3];
  uint luma_stride;
  uint chroma_stride;
  int last_chroma_column;
  int last_chroma_row;
  // Each 0 or 1: whether chroma has half the samples, and whether they are interpolated.
  int halved_x;
  int halved_y;
  int smooth;
  int channels;
  int blue_first;
  int sixteen_bits;
} JpegPixelsParams;

#ifdef __OPENCL_VERSION__
#include "kernels/lib/bytes.h"

// Odd, so that a column lies in different banks.
enum { kPitch = kJpegTileSide + 1 };

// Both chroma planes go through the arithmetic together, as the halves of a word.
INLINE uint Pair(uint second, uint third, int byte) {
  return ByteOf(second, byte) + ByteOf(third, byte) * 0x10000;
}

// The four samples from `column` on, with one more on either side.
INLINE void LoadHalvedRow(global const JpegPixelsParams* params, global const uchar* planes,
                          int column, int row, uint* pairs) {
  const uint offset = row * params->chroma_stride + column;
  global const uchar* const second = planes + (params->origins[1] + offset);
  global const uchar* const third = planes + (params->origins[2] + offset);
  const int left = column > 0 ? -1 : 0;
  const int last = min(params->last_chroma_column - column, 4);
  pairs[0] = second[left] + third[left] * 0x10000;
  pairs[5] = second[last] + third[last] * 0x10000;
  UNROLL for (int i = 0; i < 4; ++i) {
    const uint pair = Pair(*(global const uint*)second, *(global const uint*)third, i);
    pairs[1 + i] = i < 1 || i <= last ? pair : pairs[5];
  }
}

// The chroma of the patch at (x, y), row by row, in the upper byte of each half.
INLINE void LoadChroma(global const JpegPixelsParams* params, global const uchar* planes, int x,
                       int y, uint* chroma) {
  if (!params->halved_x) {
    UNROLL for (int r = 0; r < kJpegPatchHeight; ++r) {
      const uint offset = (y + r) * params->chroma_stride + x;
      const uint2 second = *(global const uint2*)(planes + (params->origins[1] + offset));
      const uint2 third = *(global const uint2*)(planes + (params->origins[2] + offset));
      UNROLL for (int i = 0; i < 4; ++i) {
        chroma[r * kJpegPatchWidth + i] = Pair(second.x, third.x, i) << 8;
        chroma[r * kJpegPatchWidth + 4 + i] = Pair(second.y, third.y, i) << 8;
      }
    }
    return;
  }
  // Each sample is 3/4 of the nearest and 1/4 of the next, in each direction that is halved.
  const bool halved_y = params->halved_y != 0;
  const int smooth = params->smooth;
  const uint middle_weight = halved_y ? 3 : 0;
  // libjpeg rounds even and odd columns differently.
  const uint biases[2] = {halved_y ? 0x800080U : 0x400040U, halved_y ? 0x700070U : 0x800080U};
  uint middle[6];
  LoadHalvedRow(params, planes, x / 2, y >> params->halved_y, middle);
  UNROLL for (int r = 0; r < kJpegPatchHeight; ++r) {
    const int row = halved_y ? y / 2 + (2 * r - 1) * smooth : y + r;
    uint sums[6];
    LoadHalvedRow(params, planes, x / 2, clamp(row, 0, params->last_chroma_row), sums);
    UNROLL for (int i = 0; i < 6; ++i) {
      sums[i] = sums[i] * (4 - middle_weight) + middle[i] * middle_weight;
    }
    UNROLL for (int i = 0; i < kJpegPatchWidth; ++i) {
      chroma[r * kJpegPatchWidth + i] = sums[1 + i / 2] * (64 - 16 * smooth) +
                                        sums[i / 2 + i % 2 * 2] * (16 * smooth) + biases[i % 2];
    }
  }
}

// Red in the lowest byte.
INLINE uint RgbOfYCbCr(uint luma, uint chroma) {
  const int cb = ByteOf(chroma, 1) - 128;
  const int cr = ByteOf(chroma, 3) - 128;
  return PackBytes((int)luma + ((91881 * cr + 0x8000) >> 16),
                   (int)luma + ((0x8000 - 22554 * cb - 46802 * cr) >> 16),
                   (int)luma + ((116130 * cb + 0x8000) >> 16), 0);
}

INLINE void MakePatch(global const JpegPixelsParams* params, global const uchar* planes, int x,
                      int y, uint* pixels) {
  enum { kPixels = kJpegPatchWidth * kJpegPatchHeight };
  UNROLL for (int r = 0; r < kJpegPatchHeight; ++r) {
    const uint offset = params->origins[0] + (y + r) * params->luma_stride + x;
    const uint2 luma = *(global const uint2*)(planes + offset);
    UNROLL for (int i = 0; i < kJpegPatchWidth; ++i) {
      pixels[r * kJpegPatchWidth + i] = ByteOf(i < 4 ? luma.x : luma.y, i % 4);
    }
  }
  if (params->space == kJpegGrey) {
    UNROLL for (int i = 0; i < kPixels; ++i) pixels[i] *= 0x10101;
    return;
  }
  uint chroma[kPixels];
  LoadChroma(params, planes, x, y, chroma);
  if (params->space == kJpegRgb) {
    UNROLL for (int i = 0; i < kPixels; ++i) {
      pixels[i] |= (chroma[i] & 0xff00) | chroma[i] >> 24 << 16;
    }
  } else {
    UNROLL for (int i = 0; i < kPixels; ++i) pixels[i] = RgbOfYCbCr(pixels[i], chroma[i]);
  }
  if (params->blue_first) {
    UNROLL for (int i = 0; i < kPixels; ++i) pixels[i] = as_uint(as_uchar4(pixels[i]).zyxw);
  }
}

// The four bytes that start `byte` (from -3 on) into a row of three-byte pixels.
INLINE uint WordOfRow(local const uint* row, int byte) {
  const int pixel = (int)((uint)(byte + 3) / 3) - 1;
  const uint next = row[pixel + 1];
  return Funnel(row[pixel] << 8, next, 8 * (byte - 3 * pixel + 1));
}

// Stores `size` pixels of three bytes as whole words, but for the ends of each row.
INLINE void StoreTriples(local const uint* tile, int2 size, global uchar* to, long row_stride) {
  // Sixteen work-items share a row. Their rows are a multiple of four apart, and so all start at
  // the same place within a word.
  enum { kSharing = 16, kStep = GROUP / kSharing };
  const int end = 3 * size.x;
  const int top = (int)((uint)ITEM / kSharing);
  global uchar* at = to + top * row_stride;
  const int first = (-Misalignment(at, 4) & 3) + 4 * (int)((uint)ITEM % kSharing);
  at += first;
  UNROLL for (int row = 0; row < kJpegTileSide; row += kStep, at += kStep * row_stride) {
    UNROLL for (int byte = 0; byte < 3 * kJpegTileSide; byte += 4 * kSharing) {
      if (top + row < size.y && first + byte + 4 <= end) {
        *(global uint*)(at + byte) = WordOfRow(tile + (top + row) * kPitch, first + byte);
      }
    }
  }
  const int row = ITEM / 2;
  if (row >= size.y) return;
  global uchar* const start = to + row * row_stride;
  const int edge = ITEM % 2 == 0 ? 0 : end;
  const int byte = edge - Misalignment(start + edge, 4);
  if (byte == edge || (edge == end && byte < 0)) return;
  StorePart(WordOfRow(tile + row * kPitch, byte), -byte, end - byte, start + byte);
}

// The same weights as server/codec/canvas.cc.
INLINE uint Grey(uint pixel, bool sixteen_bits) {
  const uint4 rgb = convert_uint4(as_uchar4(pixel));
  if (sixteen_bits) return (257 * (299 * rgb.x + 587 * rgb.y + 114 * rgb.z) + 500) / 1000;
  return (19595 * rgb.x + 38470 * rgb.y + 7471 * rgb.z + 0x8000) >> 16;
}

INLINE void StorePixel(uint pixel, int channels, bool sixteen_bits, global uchar* at) {
  const uint opaque = pixel | 0xff000000U;
  if (!sixteen_bits) {
    if (channels == 1) *at = (uchar)Grey(pixel, false);
    if (channels == 4) *(global uint*)at = opaque;
    return;
  }
  for (int c = 0; c < channels; ++c) {
    const uint level = channels == 1 ? Grey(pixel, true) : (opaque >> 8 * c & 255) * 257;
    ((global ushort*)at)[c] = (ushort)level;
  }
}

KERNEL(jpeg_pixels) {
  FIND_ROW(JpegPixelsParams);
  // With a word to spare at each end, for words that hang over a row.
  local uint words[kJpegTileSide * kPitch + 2];
  local uint* const tile = words + 1;
  const int2 window = (int2)(params->left, params->top);
  const int2 window_size = (int2)(params->width, params->height);
  const int tile_column = (int)TakeDigit(&group, params->tiles_across);
  const int2 corner = (window & -(int2)(kJpegPatchWidth, kJpegPatchHeight)) +
                      (int2)(tile_column, (int)group) * kJpegTileSide;
  // The part of the tile that is in the window.
  const int2 first = max(window - corner, (int2)0);
  const int2 end = min(window + window_size - corner, (int2)kJpegTileSide);
  const int2 mirrored = -(int2)(params->mirror_x, params->mirror_y);
  const bool sideways = params->sideways != 0;
  const int2 pitches = sideways ? (int2)(kPitch, 1) : (int2)(1, kPitch);

  enum { kAcross = kJpegTileSide / kJpegPatchWidth };
  const int2 patch = (int2)((int)((uint)ITEM % kAcross) * kJpegPatchWidth,
                            (int)((uint)ITEM / kAcross) * kJpegPatchHeight);
  if (patch.x < end.x && patch.y < end.y) {
    uint pixels[kJpegPatchWidth * kJpegPatchHeight];
    MakePatch(params, OPERAND(1), corner.x + patch.x, corner.y + patch.y, pixels);
    const int2 place = select(patch, kJpegTileSide - 1 - patch, mirrored) * pitches;
    const int2 steps = select(pitches, -pitches, mirrored);
    UNROLL for (int r = 0; r < kJpegPatchHeight; ++r) {
      UNROLL for (int i = 0; i < kJpegPatchWidth; ++i) {
        tile[place.x + place.y + i * steps.x + r * steps.y] = pixels[r * kJpegPatchWidth + i];
      }
    }
  }
  barrier(CLK_LOCAL_MEM_FENCE);

  const int2 in_tile = select(first, kJpegTileSide - end, mirrored) * pitches;
  local const uint* const from = tile + (in_tile.x + in_tile.y);
  int2 in_image = select(corner + first - window, window + window_size - corner - end, mirrored);
  int2 size = end - first;
  if (sideways) {
    in_image = in_image.yx;
    size = size.yx;
  }
  const int channels = params->channels;
  const int pixel_bytes = channels << params->sixteen_bits;
  const long row_stride = (long)(sideways ? window_size.y : window_size.x) * pixel_bytes;
  global uchar* const to = OPERAND(0) + (in_image.y * row_stride + in_image.x * pixel_bytes);
  if (pixel_bytes == 3) {
    StoreTriples(from, size, to, row_stride);
    return;
  }
  const int x = (int)((uint)ITEM % kJpegTileSide);
  for (int y = ITEM / kJpegTileSide; y < size.y && x < size.x; y += GROUP / kJpegTileSide) {
    StorePixel(from[y * kPitch + x], channels, params->sixteen_bits != 0,
               to + (y * row_stride + x * pixel_bytes));
  }
}

#endif
