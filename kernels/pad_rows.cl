// As pad.cl, for pixels of any type that only move, between rows that are contiguous. A work-item
// stores aligned chunks, and takes one apart only where it meets an edge or a mirrored border.
//
// Operands: the output, the images, and the border value, repeated for kPadFillSpare more bytes.
// Options: CHUNKS for each work-item.
#include "kernels/lib/params.h"

enum { kPadChunkBytes = 16, kPadFillSpare = 2 * kPadChunkBytes };

typedef struct {
  ImageLayout output;
  ImageLayout source;
  Divisor pixel_bytes;
  Divisor row_chunks;
  Divisor rows;
  // The source's pixel at the output's corner.
  int x;
  int y;
  int chunks;
  int border;
} PadRowsParams;

#ifdef __OPENCL_VERSION__
#include "kernels/lib/border.h"
#include "kernels/lib/bytes.h"

typedef struct {
  global uchar* to;
  // Its bytes within the output's row. The first and last chunks of a row may be short or empty.
  int first;
  int end;
  // Where `first` comes from: a source column that is not folded yet, and a byte of that pixel.
  int x;
  int byte;
  bool row_is_outside;
  long source_row;  // An offset.
} Chunk;

INLINE Chunk FindChunk(global const PadRowsParams* params, global uchar* output, uint index) {
  const bool exists = index < params->chunks;
  uint image = exists ? index : 0;
  const int place = TakeDigit(&image, params->row_chunks);
  const int row = TakeDigit(&image, params->rows);
  global uchar* const start =
      output + (image * params->output.image_stride + row * params->output.row_stride);
  const int aligned = place * kPadChunkBytes - Misalignment(start, kPadChunkBytes);
  const int row_bytes = params->output.width * (int)params->pixel_bytes.size;
  const int y = Fold(params->y + row, params->source.height, params->border);
  Chunk chunk;
  chunk.first = max(aligned, 0);
  chunk.end = exists ? min(aligned + kPadChunkBytes, row_bytes) : 0;
  chunk.to = start + chunk.first;
  uint column = chunk.first;
  chunk.byte = TakeDigit(&column, params->pixel_bytes);
  chunk.x = params->x + (int)column;
  chunk.row_is_outside = y < 0;
  chunk.source_row = image * params->source.image_stride + y * params->source.row_stride;
  return chunk;
}

KERNEL(pad_rows) {
  FIND_ROW(PadRowsParams);
  global uchar* const output = OPERAND(0);
  global const uchar* const source = OPERAND(1);
  global const uchar* const fill = CONSTANT(2);
  const int width = params->source.width;
  const int border = params->border;
  const long pixel_bytes = params->pixel_bytes.size;
  const uint first = group * (CHUNKS * GROUP) + ITEM;

  uint4 words[CHUNKS];
  global uchar* to[CHUNKS];
  uint whole = 0;
  UNROLL for (int i = 0; i < CHUNKS; ++i) {
    const Chunk chunk = FindChunk(params, output, first + i * GROUP);
    const int last = chunk.x + (int)Divide(chunk.byte + kPadChunkBytes - 1, params->pixel_bytes);
    const bool inside = !chunk.row_is_outside && chunk.x >= 0 && last < width;
    const bool filled =
        border == kBorderConstant && (chunk.row_is_outside || last < 0 || chunk.x >= width);
    to[i] = chunk.to;
    words[i] = 0;
    if (chunk.end - chunk.first == kPadChunkBytes && (inside || filled)) {
      whole |= 1 << i;
      global const uchar* const pixel =
          inside ? source + (chunk.source_row + chunk.x * pixel_bytes) : fill;
      words[i] = LoadWords(pixel + chunk.byte, 4);
    }
  }
  KeepLoadsTogether();
  UNROLL for (int i = 0; i < CHUNKS; ++i) {
    if ((whole >> i & 1) != 0) StoreWords(words[i], 4, to[i]);
  }

  NO_UNROLL for (int i = 0; i < CHUNKS; ++i) {
    if ((whole >> i & 1) != 0) continue;
    const Chunk chunk = FindChunk(params, output, first + i * GROUP);
    // `at` is where a pixel starts, counted from the chunk's first byte.
    const int size = chunk.end - chunk.first;
    NO_UNROLL for (int at = -chunk.byte, column = chunk.x; at < size; at += pixel_bytes, ++column) {
      const int x = chunk.row_is_outside ? -1 : Fold(column, width, border);
      global const uchar* const pixel =
          x < 0 ? fill : source + (chunk.source_row + x * pixel_bytes);
      const int end = min(at + (int)pixel_bytes, size);
      NO_UNROLL for (int byte = max(at, 0); byte < end; ++byte) chunk.to[byte] = pixel[byte - at];
    }
  }
}

#endif
