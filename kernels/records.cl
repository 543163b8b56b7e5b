// Rearranges long lines of short records, such as pixels: channels to planes and back, mirroring,
// swapping channels, joining narrow tensors. Each source stream is copied to local memory in
// 16-byte chunks, and each aligned output word is gathered from there.
//
// Operands: output, then the streams.
// Options: STREAMS; UNIT bytes that stay together; TILE_BYTES; REQUANTIZE, an 8-bit type or 0.
#include "kernels/lib/params.h"

enum { kMaxStreams = 4, kLineLoops = 2, kMaxRecordBytes = 64 };

typedef struct {
  long line_strides[kLineLoops];
  int pitch;  // From one record to the next, in bytes; may be negative.
  int span;   // The bytes of a record that are used.
  int first_chunk;
  int unused;
  Requantization requantization;
} RecordStream;

typedef struct {
  // Two loops go round the lines: the inner one's count, and the output's strides, inner first.
  Divisor inner_lines;
  long line_strides[kLineLoops];
  long records;
  long plane_stride;
  Divisor tiles;
  Divisor width;  // An output record's bytes.
  int per_tile;
  int planes;
  // The work-items that write. Their words together are `advance` whole records, so each work-item
  // always takes the same bytes of a record.
  int writers;
  int advance;
  RecordStream streams[kMaxStreams];
  // For each byte of each plane's record, where it comes from.
  uchar stream_of[kMaxRecordBytes];
  uchar offset_of[kMaxRecordBytes];
} RecordsParams;

#ifdef __OPENCL_VERSION__
#include "kernels/lib/bytes.h"
#include "kernels/lib/types.h"

#define LOADS (TILE_BYTES / 16 / GROUP)
#define PER_WORD (4 / UNIT)

INLINE uint ReadUnit(local const uint4* tile, int at, local const uchar* table) {
  const uint bits = LOAD_BITS(local, UNIT, (local const uchar*)tile + at);
  return REQUANTIZE ? table[bits] : bits;
}

KERNEL(records) {
  local uint4 tile[TILE_BYTES / 16];
  // For each output byte of the first record: its place in `tile`, and its stream's pitch.
  local int2 sources[kMaxRecordBytes];
  local uchar requantized[REQUANTIZE ? STREAMS * 256 : 1];
  FIND_ROW(RecordsParams);
  const long first = (long)TakeDigit(&group, params->tiles) * params->per_tile;
  const int count = (int)min(params->records - first, (long)params->per_tile);
  const uint inner_line = TakeDigit(&group, params->inner_lines);
#define LINE_START(of) (inner_line * (of)->line_strides[0] + group * (of)->line_strides[1])

  global const uchar* from[LOADS];
  bool wanted[LOADS];
  int2 source = 0;
  UNROLL for (int s = 0; s < STREAMS; ++s) {
    global const RecordStream* const stream = &params->streams[s];
    const int back = stream->pitch < 0 ? (count - 1) * -stream->pitch : 0;
    global const uchar* const lowest =
        OPERAND(1 + s) + LINE_START(stream) + first * stream->pitch - back;
    const int skip = Misalignment(lowest, 16);
    const int bytes = skip + (count - 1) * (int)abs(stream->pitch) + stream->span;
    UNROLL for (int i = 0; i < LOADS; ++i) {
      const int byte = 16 * (ITEM + i * GROUP - stream->first_chunk);
      if (s > 0 && byte < 0) continue;
      from[i] = lowest + (byte - skip);
      wanted[i] = byte < bytes;
    }
    if (s == 0 || params->stream_of[ITEM % kMaxRecordBytes] == s) {
      source = (int2)(16 * stream->first_chunk + skip + back, stream->pitch);
    }
  }
  uint4 chunks[LOADS];
  UNROLL for (int i = 0; i < LOADS; ++i) {
    chunks[i] = 0;
    if (wanted[i]) chunks[i] = *(global const uint4*)from[i];
  }
  if (ITEM < kMaxRecordBytes) sources[ITEM] = source + (int2)(params->offset_of[ITEM], 0);
  if (REQUANTIZE) {
    for (int i = ITEM; i < STREAMS * 256; i += GROUP) {
      requantized[i] = Requantize(REQUANTIZE, i % 256, &params->streams[i / 256].requantization);
    }
  }
  KeepLoadsTogether();
  UNROLL for (int i = 0; i < LOADS; ++i) tile[ITEM + i * GROUP] = chunks[i];
  barrier(CLK_LOCAL_MEM_FENCE);

  const int width = (int)params->width.size;
  const int stride = 4 * params->writers;
  const int run_bytes = count * width;
  const int planes = ITEM < params->writers ? params->planes : 0;
  global uchar* run = OPERAND(0) + LINE_START(params) + first * width;
  NO_UNROLL for (int plane = 0; plane < planes; ++plane, run += params->plane_stride) {
    int byte = 4 * ITEM - Misalignment(run, 4);
    int at[PER_WORD];
    int step[PER_WORD];
    local const uchar* table[PER_WORD];
    UNROLL for (int i = 0; i < PER_WORD; ++i) {
      uint record = byte + i * UNIT + 4 * width;  // Four ahead, to keep it positive.
      const int entry = plane * width + TakeDigit(&record, params->width);
      at[i] = sources[entry].x + ((int)record - 4) * sources[entry].y;
      step[i] = params->advance * sources[entry].y;
      table[i] = requantized + (REQUANTIZE ? 256 * params->stream_of[entry] : 0);
    }
    while (byte < run_bytes) {
      if (byte < 0 || byte + 4 > run_bytes) {
        UNROLL for (int i = 0; i < PER_WORD; ++i) {
          const int part = byte + i * UNIT;
          if (part >= 0 && part < run_bytes)
            StoreBits(UNIT, ReadUnit(tile, at[i], table[i]), run + part);
          at[i] += step[i];
        }
        byte += stride;
      }
      _Pragma("unroll 2") for (; byte + 4 <= run_bytes; byte += stride) {
        uint word = 0;
        UNROLL for (int i = 0; i < PER_WORD; ++i) {
          word |= ReadUnit(tile, at[i], table[i]) << 8 * UNIT * i;
          at[i] += step[i];
        }
        *(global uint*)(run + byte) = word;
      }
    }
  }
}

#endif
