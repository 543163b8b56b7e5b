// Joins many narrow tensors record by record, from a buffer where they lie one after another. A
// work-group puts a tile of records together in local memory, so that loads and stores are wide.
//
// Operands: output; source; an InterleaveColumn for each unit of a record, as a constant.
// Options: UNIT bytes that stay together; TILE_BYTES.
#include "kernels/lib/params.h"

// Each tensor's part of a tile is a whole number of these.
enum { kSectorBytes = 32 };

// The tensor that has this column, in units of a record.
typedef struct {
  int first;
  int width;
} InterleaveColumn;

typedef struct {
  long records;
  // A tensor starts at its first column times this many bytes.
  long column_bytes;
  Divisor columns;
  int per_tile;
  int unused;
} InterleaveParams;

#ifdef __OPENCL_VERSION__
#include "kernels/lib/bytes.h"

#define LOADS (TILE_BYTES / 16 / GROUP)
#define PER_CHUNK (16 / UNIT)

#if UNIT == 1
typedef uchar Unit;
#elif UNIT == 2
typedef ushort Unit;
#else
typedef uint Unit;
#endif

KERNEL(interleave) {
  local uint4 tile[TILE_BYTES / 16];
  FIND_ROW(InterleaveParams);
  global const InterleaveColumn* const table = (global const InterleaveColumn*)CONSTANT(2);
  const int columns = (int)params->columns.size;
  const int per_tile = params->per_tile;
  const long first_record = (long)group * per_tile;
  const int count = (int)min(params->records - first_record, (long)per_tile);

  // A tensor's part is cut into a slice for each of its columns. Pairs of work-items read a sector
  // of neighbouring slices, and so write to neighbouring banks of the tile.
  uint4 chunks[LOADS];
  int firsts[LOADS];
  int widths[LOADS];  // 0 where there is nothing to move.
  int starts[LOADS];
  UNROLL for (int i = 0; i < LOADS; ++i) {
    uint sector = (ITEM + i * GROUP) / 2;
    const int column = TakeDigit(&sector, params->columns);
    const int in_slice = (2 * sector + ITEM % 2) * PER_CHUNK;
    firsts[i] = table[column].first;
    widths[i] = table[column].width;
    starts[i] = (column - firsts[i]) * per_tile + in_slice;
    chunks[i] = 0;
    if (in_slice < per_tile && starts[i] < count * widths[i]) {
      chunks[i] = *(global const uint4*)(OPERAND(1) + firsts[i] * params->column_bytes +
                                         (first_record * widths[i] + starts[i]) * UNIT);
    } else {
      widths[i] = 0;
    }
  }
  KeepLoadsTogether();
  UNROLL for (int i = 0; i < LOADS; ++i) {
    if (widths[i] == 0) continue;
    const int record = (uint)starts[i] / (uint)widths[i];
    int column = starts[i] - record * widths[i];
    int at = record * columns + firsts[i] + column;
    uint words[4];
    vstore4(chunks[i], 0, words);
    UNROLL for (int k = 0; k < PER_CHUNK; ++k) {
      ((local Unit*)tile)[at] = (Unit)(words[k * UNIT / 4] >> 8 * (k * UNIT % 4));
      const bool ends = ++column == widths[i];
      at += ends ? columns - widths[i] + 1 : 1;
      column = ends ? 0 : column;
    }
  }
  barrier(CLK_LOCAL_MEM_FENCE);

  global uchar* const output = OPERAND(0) + first_record * columns * UNIT;
  const int bytes = count * columns * UNIT;
  for (int i = ITEM; i < bytes / 16; i += GROUP) ((global uint4*)output)[i] = tile[i];
  const int last = bytes / 16 * 16 + ITEM;
  if (last < bytes) output[last] = ((local const uchar*)tile)[last];
}

#endif
