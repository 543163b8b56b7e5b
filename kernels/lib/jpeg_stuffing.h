// Finds the stuffed zeros and the markers in the bytes of a JPEG scan.
#pragma once

#include "kernels/lib/params.h"

// A work-item looks at a chunk at a time.
enum { kJpegChunkBytes = 16 };

typedef struct {
  uint bytes;
  // A work-group takes a tile, which is whole chunks for each of its work-items.
  uint tile_bytes;
  // The runs of blocks between restart markers.
  uint intervals;
  // Whether each component's DC and AC tables have the same number.
  uint paired_tables;
} JpegStuffing;

typedef struct {
  uint zeros;
  uint markers;
} JpegTileCounts;

#ifdef __OPENCL_VERSION__
#include "kernels/lib/bytes.h"

typedef struct {
  // With the byte that follows.
  uint words[5];
  // A bit for each byte: whether it is a stuffed zero, and whether a marker starts there.
  uint zeros;
  uint markers;
} Chunk;

// A bit for each of the bytes that is 0xff.
INLINE uint FullBytes(uint word) {
  return (((word & 0x7f7f7f7fU) + 0x01010101U) & word & 0x80808080U) * 0x00204081U >> 28;
}

// Past its end the scan reads as 0xff, so it always ends in a marker. `at` is at most `bytes`.
INLINE void LoadChunk(global const uchar* scan, uint bytes, uint at, Chunk* chunk) {
  vstore4(LoadUnaligned(scan + at, 4), 0, chunk->words);
  chunk->words[4] = scan[at + kJpegChunkBytes];
  const int left = (int)(bytes - at);
  if (left <= kJpegChunkBytes) {
    UNROLL for (int i = 0; i < 5; ++i) {
      chunk->words[i] |= (uint)(0xffffffffUL << 8 * clamp(left - 4 * i, 0, 4));
    }
  }
  uint full = 0;
  uint empty = chunk->words[4] == 0 ? 1 << kJpegChunkBytes : 0;
  UNROLL for (int i = 0; i < 4; ++i) {
    full |= FullBytes(chunk->words[i]) << 4 * i;
    empty |= FullBytes(~chunk->words[i]) << 4 * i;
  }
  const uint full_before = at > 0 && scan[at - 1] == 0xff ? 1 : 0;
  chunk->zeros = (full << 1 | full_before) & empty & ((1 << kJpegChunkBytes) - 1);
  chunk->markers = full & ~(empty >> 1);
}

#endif
