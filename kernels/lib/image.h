// What every kernel that makes an image shares: tiles, pixel loads, and the fused store.
//
// Operands: 0 is the output and 1 the pointwise table.
// Options: OWN, the operator's result type; STEPS that turn it into a DST; LANES, the channels in a
// float4; MANY_CHANNELS, when there are over 4 and a loop takes them one by one; PACKED, when
// output pixels are contiguous 8-bit channels; TILE_HEIGHT. A kernel defines IN_RANGE first if its
// results need no saturating.
//
// A work-item keeps to one column of its tile:
//
//   DECLARE_TILE(tile, &params->store);
//   FOR_EACH_PIXEL(tile, row) FOR_EACH_CHANNEL(tile, channel) Put(&tile, row, channel, value);
//   Flush(&tile);
#pragma once

#include "kernels/lib/bytes.h"
#include "kernels/lib/pointwise.h"

#ifndef IN_RANGE
#define IN_RANGE 0
#endif

#define COLUMN (ITEM % kTileWidth)
#define FIRST_ROW (ITEM / kTileWidth)
#define ROW_STEP (GROUP / kTileWidth)
// Three-byte pixels meet in local memory, to leave as whole words.
#define STAGED_STORE (PACKED && LANES == 3)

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
  global const uchar* steps;
  local uint* staged;
} Tile;

#define DECLARE_TILE(tile, store)                                            \
  local uint staged_pixels[STAGED_STORE ? kTileWidth * TILE_HEIGHT + 1 : 1]; \
  const Tile tile = FindTile(store, group, OPERAND(0), CONSTANT(1), staged_pixels)

#define FOR_EACH_PIXEL(tile, row)                         \
  NO_UNROLL for (int row = FIRST_ROW; row < (tile).end.y; \
                 row += ROW_STEP) if (InWindow(&(tile), row))

#define FOR_EACH_CHANNEL(tile, channel)                                                    \
  NO_UNROLL for (long channel = 0; channel < (MANY_CHANNELS ? (tile).store->channels : 1); \
                 ++channel)

INLINE Tile FindTile(global const ImageStore* store, uint group, global uchar* output,
                     global const uchar* steps, local uint* staged) {
  Tile tile;
  tile.in_window.x = (int)TakeDigit(&group, store->tiles_across) * kTileWidth - store->skip_x;
  tile.in_window.y = (int)TakeDigit(&group, store->tiles_down) * TILE_HEIGHT - store->skip_y;
  tile.image = group;
  tile.corner = tile.in_window + (int2)(store->x, store->y);
  tile.first = max(-tile.in_window, 0);
  tile.end = min((int2)(store->window.width, store->window.height) - tile.in_window,
                 (int2)(kTileWidth, TILE_HEIGHT));
  tile.store = store;
  tile.output =
      output + (group * store->window.image_stride + tile.in_window.y * store->window.row_stride +
                tile.in_window.x * store->window.column_stride);
  tile.steps = steps;
  tile.staged = staged;
  return tile;
}

INLINE bool InWindow(const Tile* tile, int row) {
  return COLUMN >= tile->first.x && COLUMN < tile->end.x && row >= tile->first.y &&
         row < tile->end.y;
}

// `lanes` channels, `stride` bytes apart.
INLINE float4 LoadLanes(int type, global const uchar* at, long stride, int lanes) {
  float values[4] = {0};
  UNROLL for (int i = 0; i < lanes; ++i) values[i] = LoadFloat(type, at + i * stride);
  return vload4(0, values);
}

// Stores a pixel's channels from `channel` on. Outside the window it does nothing.
INLINE void Put(const Tile* tile, int row, long channel, float4 pixel) {
  float values[4];
  uint bits[4] = {0};
  vstore4(pixel, 0, values);
  if (STEPS || OWN != DST) {
    uint channels[4];
    UNROLL for (int i = 0; i < LANES; ++i) {
      values[i] = RoundTo(OWN, values[i]);
      channels[i] = (uint)channel + i;
    }
    if (STEPS) ApplyPointwise(tile->steps, values, channels, LANES);
  } else if (!IN_RANGE) {
    UNROLL for (int i = 0; i < LANES; ++i) values[i] = Saturate(DST, values[i]);
  }
  UNROLL for (int i = 0; i < LANES; ++i) bits[i] = BitsOfFloat(DST, values[i]);
  const uint packed =
      (bits[0] & 255) | (bits[1] & 255) << 8 | (bits[2] & 255) << 16 | bits[3] << 24;

  if (STAGED_STORE) {
    tile->staged[row * kTileWidth + COLUMN] = packed;
  } else if (InWindow(tile, row)) {
    global const ImageLayout* const window = &tile->store->window;
    global uchar* const at =
        tile->output + (row * window->row_stride + COLUMN * window->column_stride +
                        channel * window->channel_stride);
    if (PACKED) {
      StoreBits(LANES, packed, at);
    } else {
      UNROLL for (int i = 0; i < LANES; ++i) {
        StoreBits(SIZE_OF(DST), bits[i], at + i * window->channel_stride);
      }
    }
  }
}

// Every work-item calls this once, after its last Put().
INLINE void Flush(const Tile* tile) {
#if STAGED_STORE
  barrier(CLK_LOCAL_MEM_FENCE);
  const long row_stride = tile->store->window.row_stride;
  const int first = 3 * tile->first.x;
  const int end = 3 * tile->end.x;
  // Rows four apart start at the same place within a word, so they share all this arithmetic.
  UNROLL for (int top = 0; top < 4; top += ROW_STEP) {
    global uchar* at = tile->output + (top + FIRST_ROW) * row_stride;
    const int byte = 4 * COLUMN - Misalignment(at, 4);
    at += byte;
    if (byte + 4 <= first || byte >= end) continue;
    // A word is the end of one pixel and the start of the next. Before the row, that pixel is -1.
    const int pixel = (uint)(byte + 3) / 3 - 1;
    const int shift = 8 * (byte - 3 * pixel);
    local const uint* const left = tile->staged + (top + FIRST_ROW) * kTileWidth + max(pixel, 0);
    local const uint* const right = tile->staged + (top + FIRST_ROW) * kTileWidth + pixel + 1;
#define WORD(row) Funnel(left[(row)*kTileWidth] << 8, right[(row)*kTileWidth], shift + 8)
    if (byte >= first && byte + 4 <= end && tile->first.y == 0 && tile->end.y == TILE_HEIGHT) {
      UNROLL for (int row = 0; row < TILE_HEIGHT; row += 4, at += 4 * row_stride) {
        *(global uint*)at = WORD(row);
      }
    } else {
      NO_UNROLL for (int row = 0; top + FIRST_ROW + row < tile->end.y;
                     row += 4, at += 4 * row_stride) {
        if (top + FIRST_ROW + row >= tile->first.y)
          StorePart(WORD(row), first - byte, end - byte, at);
      }
    }
#undef WORD
  }
#endif
}
