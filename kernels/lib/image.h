// What every kernel that makes an image shares: tiles, pixel loads, and the fused store.
//
// Operand 0 is the output.
// Options: OWN, the operator's result type, and LANES, the channels in a float4; those of
// lib/pixel_program.h, whose program turns them into DST_LANES of a DST; MANY_CHANNELS, when there
// are over 4 and a loop takes them one by one; PACKED, when output pixels are contiguous 8-bit
// channels; TILE_HEIGHT. A kernel defines IN_RANGE first if its results need no saturating, ROUNDED
// if they need no rounding either, and PLUS_ROUNDER if they are bytes with ROUNDER added.
//
// A work-item keeps to one column of its tile:
//
//   DECLARE_TILE(tile, &params->store);
//   FOR_EACH_PIXEL(tile, row) FOR_EACH_CHANNEL(tile, channel) Put(&tile, row, channel, value);
//   Flush(&tile);
#pragma once

#include "kernels/lib/bytes.h"
#include "kernels/lib/pixel_program.h"

#ifndef IN_RANGE
#define IN_RANGE 0
#endif
#ifndef ROUNDED
#define ROUNDED 0
#endif

#ifndef PLUS_ROUNDER
#define PLUS_ROUNDER 0
#endif

#define COLUMN ((int)((uint)ITEM % kTileWidth))
#define FIRST_ROW ((int)((uint)ITEM / kTileWidth))
#define ROW_STEP (GROUP / kTileWidth)
// Three-byte pixels meet in local memory, to leave as whole words.
#define STAGED_STORE (PACKED && DST_LANES == 3)

typedef struct {
  uint image;
  // The tile's corner in the operator's whole output, and in the window.
  int2 corner;
  int2 in_window;
  // The columns and rows of the tile that are in the window.
  int2 first;
  int2 end;
  global const ImageStore* store;
  global uchar* output;  // At the tile's corner.
  Program program;
  local uchar* staged;
} Tile;

#define STAGED_PITCH (3 * kTileWidth)
// With a chunk to spare at each end, for words that hang over a row.
#define STAGED_CHUNKS (STAGED_STORE ? STAGED_PITCH / 16 * TILE_HEIGHT + 2 : 1)

#define DECLARE_TILE(tile, store)           \
  local uint4 staged_pixels[STAGED_CHUNKS]; \
  const Tile tile = FindTile(store, group, OPERAND(0), PROGRAM, staged_pixels)

#define FOR_EACH_PIXEL(tile, row)                         \
  NO_UNROLL for (int row = FIRST_ROW; row < (tile).end.y; \
                 row += ROW_STEP) if (InWindow(&(tile), row))

#define FOR_EACH_CHANNEL(tile, channel)                                                    \
  NO_UNROLL for (long channel = 0; channel < (MANY_CHANNELS ? (tile).store->channels : 1); \
                 ++channel)

INLINE Tile FindTile(global const ImageStore* store, uint group, global uchar* output,
                     Program program, local uint4* staged) {
  Tile tile;
  tile.in_window.x = (int)TakeDigit(&group, store->tiles_across) * kTileWidth - store->skip_x;
  tile.in_window.y = (int)TakeDigit(&group, store->tiles_down) * TILE_HEIGHT - store->skip_y;
  tile.image = group;
  tile.corner = tile.in_window + (int2)(store->x, store->y);
  tile.first = max(-tile.in_window, (int2)0);
  tile.end = min((int2)(store->window.width, store->window.height) - tile.in_window,
                 (int2)(kTileWidth, TILE_HEIGHT));
  tile.store = store;
  tile.output =
      output + (group * store->window.image_stride + tile.in_window.y * store->window.row_stride +
                tile.in_window.x * store->window.column_stride);
  tile.program = program;
  tile.staged = (local uchar*)(staged + 1);
  return tile;
}

INLINE bool InWindow(const Tile* tile, int row) {
  return COLUMN >= tile->first.x && COLUMN < tile->end.x && row >= tile->first.y &&
         row < tile->end.y;
}

INLINE ImageLayout LoadLayout(global const ImageLayout* from) {
  const ImageLayout layout = {from->image_stride,   from->row_stride, from->column_stride,
                              from->channel_stride, from->width,      from->height};
  return layout;
}

// `lanes` channels, `stride` bytes apart.
INLINE float4 LoadLanes(int type, global const uchar* at, long stride, int lanes) {
  float values[4] = {0};
  UNROLL for (int i = 0; i < lanes; ++i) values[i] = LoadFloat(type, at + i * stride);
  return vload4(0, values);
}

INLINE global uchar* OutputAt(const Tile* tile, int row, long channel) {
  global const ImageLayout* const window = &tile->store->window;
  return tile->output + (row * window->row_stride + COLUMN * window->column_stride +
                         channel * window->channel_stride);
}

// Runs the program on a pixel's channels from `channel` on, and gives the bits to store.
INLINE void FinishPixel(const Tile* tile, int row, long channel, float4 pixel, uint* bits) {
  float values[4];
  vstore4(pixel, 0, values);
  if (STEPS || OWN != DST) {
    const uint channels[4] = {channel, channel + 1, channel + 2, channel + 3};
    UNROLL for (int i = 0; i < LANES && !ROUNDED; ++i) values[i] = RoundTo(OWN, values[i]);
    UNROLL for (int i = LANES; i < 4; ++i) values[i] = 0;
    RunProgram(tile->program, values, channels, OutputAt(tile, row, channel),
               tile->store->window.channel_stride, MIXES_CHANNELS ? 4 : LANES);
  }
  UNROLL for (int i = 0; i < DST_LANES; ++i) {
    bits[i] = STEPS || OWN != DST || !IN_RANGE ? SaturatedBits(DST, values[i])
              : PLUS_ROUNDER                   ? as_uint(values[i])
                                               : BitsOfFloat(DST, values[i]);
  }
}

// `at` is the row's OutputAt().
INLINE void PutBits(const Tile* tile, int row, global uchar* at, long channel_stride,
                    const uint* bits) {
  if (STAGED_STORE) {
    UNROLL for (int i = 0; i < 3; ++i) tile->staged[row * STAGED_PITCH + 3 * COLUMN + i] = bits[i];
  } else if (PACKED) {
    StoreBits(DST_LANES,
              (bits[0] & 255) | (bits[1] & 255) << 8 | (bits[2] & 255) << 16 | bits[3] << 24, at);
  } else {
    UNROLL for (int i = 0; i < DST_LANES; ++i)
        StoreBits(SIZE_OF(DST), bits[i], at + i * channel_stride);
  }
}

// Stores a pixel's channels from `channel` on. Outside the window it does nothing.
INLINE void Put(const Tile* tile, int row, long channel, float4 pixel) {
  uint bits[4] = {0};
  FinishPixel(tile, row, channel, pixel, bits);
  if (STAGED_STORE || InWindow(tile, row)) {
    PutBits(tile, row, OutputAt(tile, row, channel), tile->store->window.channel_stride, bits);
  }
}

// The staged word that starts at any byte, from -3 on.
INLINE uint StagedWord(local const uchar* row, int byte) {
  local const uint* const words = (local const uint*)(row + (byte & ~3));
  return Funnel(words[0], words[1], 8 * byte);
}

// For rows that start anywhere, or are cut by the window.
INLINE void FlushWords(const Tile* tile, long row_stride) {
  const int first = 3 * tile->first.x;
  const int end = 3 * tile->end.x;
  // Sixteen work-items share a row. Their rows are a multiple of four apart, and so all start at
  // the same place within a word.
  enum { kSharing = 16, kStep = GROUP / kSharing };
  const int top = tile->first.y + (int)((uint)ITEM / kSharing);
  global uchar* at = tile->output + top * row_stride;
  const int whole = first + (-Misalignment(at + first, 4) & 3) + 4 * (int)((uint)ITEM % kSharing);
  at += whole;
  local const uchar* from = tile->staged + top * STAGED_PITCH;
  NO_UNROLL for (int row = top; row < tile->end.y; row += kStep) {
    UNROLL for (int byte = 0; byte < STAGED_PITCH; byte += 4 * kSharing) {
      if (whole + byte + 4 <= end) *(global uint*)(at + byte) = StagedWord(from + byte, whole);
    }
    at += kStep * row_stride;
    from += kStep * STAGED_PITCH;
  }
  // What is left is a part of a word at each end of each row.
  const int row = tile->first.y + ITEM / 2;
  if (row >= tile->end.y) return;
  global uchar* const start = tile->output + row * row_stride;
  const int edge = ITEM % 2 == 0 ? first : end;
  const int byte = edge - Misalignment(start + edge, 4);
  if (byte == edge || (edge == end && byte < first)) return;
  StorePart(StagedWord(tile->staged + row * STAGED_PITCH, byte), first - byte, end - byte,
            start + byte);
}

// Every work-item calls this once, after its last Put().
INLINE void Flush(const Tile* tile) {
#if STAGED_STORE
  barrier(CLK_LOCAL_MEM_FENCE);
  const long row_stride = tile->store->window.row_stride;
  if ((tile->first.x | tile->first.y | (kTileWidth - tile->end.x) | Misalignment(tile->output, 16) |
       ((int)row_stride & 15)) != 0) {
    FlushWords(tile, row_stride);
    return;
  }
  UNROLL for (int turn = 0; turn < STAGED_PITCH / 16 * TILE_HEIGHT; turn += GROUP) {
    const uint chunk = turn + ITEM;
    const uint row = chunk / (STAGED_PITCH / 16);
    if (row >= tile->end.y) break;
    *(global uint4*)(tile->output + (row * (row_stride - STAGED_PITCH) + 16 * chunk)) =
        ((local const uint4*)tile->staged)[chunk];
  }
#endif
}
