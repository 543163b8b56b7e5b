// A stencil's tile in local memory: the source pixels with their halo, and the results. Both lie as
// in a dense image, so a fold reads and writes single elements, whatever the channels, while global
// memory is read and written 16 bytes at a time.
//
// Options: those of lib/stencil.h and lib/sample.h; WHOLE_ROWS, if the results are stored as they
// are, in contiguous rows.
#pragma once

#include "kernels/lib/stencil.h"

// Row lengths in chunks of 16 bytes. Odd ones spread a column over the banks.
#define ROW_CHUNKS(pixels, pixel_bytes) (((pixels) * (pixel_bytes) + 15) / 16 | 1)
// With room to start anywhere in the first chunk.
#define HALO_CHUNKS(side, pixel_bytes) (((kTileWidth + (side)-1) * (pixel_bytes) + 30) / 16)

#ifdef __OPENCL_VERSION__
#define IN_RANGE 1
#define ROUNDED 1
#include "kernels/lib/sample.h"

#define SOURCE_BYTES (LANES * SIZE_OF(SRC))
#define RESULT_BYTES (LANES * SIZE_OF(OWN))
#define RESULT_CHUNKS ROW_CHUNKS(kTileWidth, RESULT_BYTES)
#define RESULT_PITCH (16 * RESULT_CHUNKS)

// Declares `tile`, `source`, `results`, and `halo` for windows of up to `side` rows.
#define DECLARE_HALO_TILE(side)                                                       \
  local uint4 staged[WHOLE_ROWS ? 1 : STAGED_CHUNKS];                                 \
  local uint4 result_chunks[RESULT_CHUNKS * TILE_HEIGHT];                             \
  local int halo_rows[TILE_HEIGHT + (side)-1];                                        \
  local uchar* const results = (local uchar*)result_chunks;                           \
  const Tile tile = FindTile(&params->store, group, OPERAND(0), PROGRAM, staged);     \
  const Source source =                                                               \
      SourceOf(OPERAND(1), tile.image, &params->source, params->border, CONSTANT(3)); \
  const Halo halo = FindHalo(params, &tile, &source, halo_rows, TILE_HEIGHT + (side)-1)

// The source pixels that a tile reads.
typedef struct {
  int left;
  int2 size;
  // The image's row for each, or -1 for the border value.
  local const int* rows;
} Halo;

INLINE Halo FindHalo(global const StencilParams* params, const Tile* tile, const Source* source,
                     local int* rows, int row_count) {
  const int2 window = (int2)(params->width, params->height);
  const int2 corner = tile->corner - window / 2;
  NO_UNROLL for (int row = ITEM; row < row_count; row += GROUP) {
    rows[row] = Fold(corner.y + row, source->layout.height, source->border);
  }
  barrier(CLK_LOCAL_MEM_FENCE);
  const Halo halo = {corner.x, tile->end + window - 1, rows};
  return halo;
}

INLINE void StoreLocalBits(int size, uint bits, local uchar* at) {
  if (size == 1) *at = (uchar)bits;
  if (size == 2) *(local ushort*)at = (ushort)bits;
  if (size == 4) *(local uint*)at = bits;
}

// Copies the chunks from `first` up to `end` of each row. `from` is chunk 0 of the image's row 0.
// `chunks` and `aligned` are constants.
INLINE void CopyChunks(const Source* source, const Halo* halo, global const uchar* from, int first,
                       int end, uint border_word, int chunks, bool aligned, local uint4* box) {
  // Enough for a small window's halo to take one turn.
  enum { kLoads = 768 / GROUP };
  const int total = halo->size.y * chunks;
  NO_UNROLL for (int start = ITEM; start < total; start += kLoads * GROUP) {
    uint4 loaded[kLoads];
    bool wanted[kLoads];
    UNROLL for (int i = 0; i < kLoads; ++i) {
      const uint n = start + i * GROUP;
      const int chunk = n % chunks;
      wanted[i] = n < total && chunk >= first && chunk < end;
      const int y = wanted[i] ? halo->rows[n / chunks] : -1;
      global const uchar* const at = from + (y * source->layout.row_stride + 16 * chunk);
      loaded[i] = border_word;
      if (y >= 0) loaded[i] = aligned ? *(global const uint4*)at : LoadUnaligned(at, 4);
    }
    UNROLL for (int i = 0; i < kLoads; ++i) {
      if (wanted[i]) box[start + i * GROUP] = loaded[i];
    }
  }
}

// Copies a source with contiguous rows into rows of `chunks`, a constant, and gives the place of
// the halo's first pixel. The border value is a byte, or 0.
INLINE local const uchar* FillHalo(const Source* source, const Halo* halo, int chunks,
                                   local uint4* box) {
  global const uchar* const corner = source->pixels + (long)halo->left * SOURCE_BYTES;
  const int skip = Misalignment(corner, 16);
  const uint border_word = *source->border_value * 0x01010101U;
  // In bytes from the start of a box's row: the halo's end, and what of it is in the image.
  const int end = skip + halo->size.x * SOURCE_BYTES;
  const int image_start = skip + max(-halo->left, 0) * SOURCE_BYTES;
  const int image_end =
      skip + min(source->layout.width - halo->left, halo->size.x + 16) * SOURCE_BYTES;
  // A chunk may reach over the halo's ends, but not over the image's.
  const int first_chunk = (long)halo->left * SOURCE_BYTES >= skip ? 0 : (image_start + 15) / 16;
  const int end_chunk = max(min(image_end, end + 15) / 16, first_chunk);
  if ((source->layout.row_stride & 15) == 0) {
    CopyChunks(source, halo, corner - skip, first_chunk, end_chunk, border_word, chunks, true, box);
  } else {
    CopyChunks(source, halo, corner - skip, first_chunk, end_chunk, border_word, chunks, false,
               box);
  }

  // The elements that are left at each side, of which sixteen work-items share a row's.
  enum { kSharing = 16 };
  const int elements = halo->size.x * LANES;
  const int before = clamp((16 * first_chunk - skip) / SIZE_OF(SRC), 0, elements);
  const int after = clamp((end - 16 * end_chunk) / SIZE_OF(SRC), 0, elements - before);
  local uchar* const first = (local uchar*)box + skip;
  NO_UNROLL for (int n = (uint)ITEM % kSharing; n < before + after; n += kSharing) {
    const uint element = n < before ? n : elements - 1 - (n - before);
    const int x = Fold(halo->left + (int)(element / LANES), source->layout.width, source->border);
    global const uchar* const column =
        source->pixels + ((long)x * SOURCE_BYTES + element % LANES * SIZE_OF(SRC));
    _Pragma("unroll 4") for (int row = (uint)ITEM / kSharing; row < halo->size.y;
                             row += GROUP / kSharing) {
      const int y = halo->rows[row];
      global const uchar* const at =
          (x | y) < 0 ? source->border_value : column + y * source->layout.row_stride;
      StoreLocalBits(SIZE_OF(SRC), LOAD_BITS(global, SIZE_OF(SRC), at),
                     first + (16 * chunks * row + element * SIZE_OF(SRC)));
    }
  }
  barrier(CLK_LOCAL_MEM_FENCE);
  return first;
}

INLINE void StoreWholeRows(const Tile* tile, local const uchar* results) {
  enum { kChunks = kTileWidth * RESULT_BYTES / 16, kSharing = 16 };
  const long row_stride = tile->store->window.row_stride;
  const int bytes = tile->end.x * RESULT_BYTES;
  if (((Misalignment(tile->output, 16) | (int)row_stride | bytes) & 15) == 0) {
    UNROLL for (int turn = 0; turn < kChunks * TILE_HEIGHT; turn += GROUP) {
      const uint row = (uint)(turn + ITEM) / kChunks;
      const uint byte = (uint)(turn + ITEM) % kChunks * 16;
      if (row >= tile->end.y || byte >= bytes) continue;
      *(global uint4*)(tile->output + (row * row_stride + byte)) =
          *(local const uint4*)(results + (row * RESULT_PITCH + byte));
    }
    return;
  }
  NO_UNROLL for (int row = (uint)ITEM / kSharing; row < tile->end.y; row += GROUP / kSharing) {
    global uchar* const to = tile->output + row * row_stride;
    local const uchar* const from = results + row * RESULT_PITCH;
    const int lane = (uint)ITEM % kSharing;
    const int head = min(-Misalignment(to, 4) & 3, bytes);
    const int tail = bytes - (bytes - head) % 4;
    UNROLL for (int turn = 0; turn < 16 * kChunks; turn += 4 * kSharing) {
      const int byte = head + 4 * lane + turn;
      if (byte < tail) *(global uint*)(to + byte) = StagedWord(from, byte);
    }
    // The few bytes before the first word, and after the last.
    const int byte = lane < head ? lane : tail + lane - head;
    if (byte < bytes) to[byte] = from[byte];
  }
}

// Every work-item calls this once, after a barrier that follows the last result.
INLINE void StoreResults(const Tile* tile, local const uchar* results) {
#if WHOLE_ROWS
  StoreWholeRows(tile, results);
#else
  FOR_EACH_PIXEL (*tile, row) {
    local const uchar* const at = results + (row * RESULT_PITCH + COLUMN * RESULT_BYTES);
    uint bits[4] = {0};
    float pixel[4] = {0};
    UNROLL for (int c = 0; c < LANES; ++c) {
      bits[c] = LOAD_BITS(local, SIZE_OF(OWN), at + c * SIZE_OF(OWN));
      pixel[c] = FloatOfBits(OWN, bits[c]);
    }
    // Otherwise an INT32 would lose bits.
    if (STEPS || OWN != DST) FinishPixel(tile, row, 0, vload4(0, pixel), bits);
    PutBits(tile, row, OutputAt(tile, row, 0), tile->store->window.channel_stride, bits);
  }
  Flush(tile);
#endif
}

#endif
