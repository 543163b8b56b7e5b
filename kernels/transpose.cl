// Swaps two long axes through tiles in local memory. Loads are 16 bytes and stores a word, both
// aligned whatever the tensors' offsets and widths.
//
// Operands: output, source. Options: those of lib/swap.h and lib/pixel_program.h; DST.
#include "kernels/lib/bytes.h"
#include "kernels/lib/pixel_program.h"
#include "kernels/lib/swap.h"

#define PER_WORD (4 / SIZE_OF(DST))
// A row's 16-byte chunks, with one more for a row that starts inside a chunk.
#define ROW_CHUNKS (COLUMNS * PIXEL_BYTES / 16 + 1)
#define LOADS ((ROWS * ROW_CHUNKS + GROUP - 1) / GROUP)
// Each run of 32 work-items writes whole columns. TEAMS is a multiple of 4, so the columns of one
// team all start at the same place within a word.
#define TEAMS (GROUP / 32)

// In words. The odd pitch and the skew spread a column over local memory's banks.
#define ROW_START(row) ((row) * (4 * ROW_CHUNKS + 1) + (row) / 32)

INLINE void LoadTile(global const uchar* source, long row_stride, int rows, int row_bytes,
                     local uint* tile) {
  uint4 chunks[LOADS];
  UNROLL for (int i = 0; i < LOADS; ++i) {
    const uint row = (uint)(ITEM + i * GROUP) / ROW_CHUNKS;
    global const uchar* const start = source + row * row_stride;
    const int byte = 16 * (ITEM + i * GROUP - row * ROW_CHUNKS) - Misalignment(start, 16);
    chunks[i] = 0;
    if (row < rows && byte < row_bytes) chunks[i] = *(global const uint4*)(start + byte);
  }
  KeepLoadsTogether();
  UNROLL for (int i = 0; i < LOADS; ++i) {
    const uint row = (uint)(ITEM + i * GROUP) / ROW_CHUNKS;
    if (row >= ROWS) break;
    local uint* const words = tile + ROW_START(row) + 4 * (ITEM + i * GROUP - row * ROW_CHUNKS);
    words[0] = chunks[i].x;
    words[1] = chunks[i].y;
    words[2] = chunks[i].z;
    words[3] = chunks[i].w;
  }
}

// One output word, from the elements at `from` + `at`. Its first is output element `first`.
INLINE uint MakeWord(local const uchar* from, const int* at, int first,
                     global const ChannelIndex* channel_index, Program program) {
  uint bits[PER_WORD];
  UNROLL for (int i = 0; i < PER_WORD; ++i) bits[i] = LOAD_BITS(local, SIZE_OF(SRC), from + at[i]);
  if (STEPS || SRC != DST) {
    float values[PER_WORD];
    uint channels[PER_WORD];
    UNROLL for (int i = 0; i < PER_WORD; ++i) values[i] = FloatOfBits(SRC, bits[i]);
    ChannelsFrom(first, channel_index, channels, PER_WORD);
    RunProgram(program, values, channels, 0, 0, PER_WORD);
    UNROLL for (int i = 0; i < PER_WORD; ++i) {
      bits[i] = LowBytes(BitsOfFloat(DST, values[i]), SIZE_OF(DST));
    }
  }
  uint word = 0;
  UNROLL for (int i = 0; i < PER_WORD; ++i) word |= bits[i] << 8 * SIZE_OF(DST) * i;
  return word;
}

KERNEL(transpose) {
  local uint tile[ROW_START(ROWS)];
  FIND_ROW(TransposeParams);
  const SwapTile found = FindSwapTile(params, group, PIXEL * SIZE_OF(DST));
  const int rows = found.rows;
  const int columns = found.columns;
  const long row_stride = params->row_stride;
  global const uchar* const source = OPERAND(1) + found.source_offset;

  LoadTile(source, row_stride, rows, columns * PIXEL_BYTES, tile);
  barrier(CLK_LOCAL_MEM_FENCE);

  const int team = ITEM / 32;
  const long column_stride = params->output_column_stride;
  const long start = found.output_offset + team * column_stride;
  global uchar* const output = OPERAND(0);
  const int run_bytes = rows * PIXEL * SIZE_OF(DST);
  const int skip = SIZE_OF(DST) == 4 ? 0 : (int)start & 3;
  NO_UNROLL for (int byte = 4 * (ITEM % 32) - skip; byte < run_bytes; byte += 128) {
    int at[PER_WORD];
    UNROLL for (int i = 0; i < PER_WORD; ++i) {
      const uint element = clamp(byte / SIZE_OF(DST) + i, 0, rows * PIXEL - 1);
      const uint row = element / PIXEL;
      const int row_skip = (Misalignment(source, 16) + (int)row * (int)(row_stride & 15)) & 15;
      at[i] = 4 * ROW_START(row) + row_skip + (team * PIXEL + element % PIXEL) * SIZE_OF(SRC);
    }
    long to = start + byte;
#define WORD(i)                                                                                  \
  MakeWord((local const uchar*)tile + (i) * (TEAMS * PIXEL_BYTES), at, (int)(to / SIZE_OF(DST)), \
           &params->channels, PROGRAM)
    if (byte < 0 || byte + 4 > run_bytes) {
      NO_UNROLL for (int i = 0; team + i * TEAMS < columns; ++i, to += TEAMS * column_stride) {
        StorePart(WORD(i), -byte, run_bytes - byte, output + to);
      }
    } else if (columns == COLUMNS && !STEPS) {
      UNROLL for (int i = 0; i < COLUMNS / TEAMS; ++i, to += TEAMS * column_stride) {
        *(global uint*)(output + to) = WORD(i);
      }
    } else {
      NO_UNROLL for (int i = 0; team + i * TEAMS < columns; ++i, to += TEAMS * column_stride) {
        *(global uint*)(output + to) = WORD(i);
      }
    }
  }
}
