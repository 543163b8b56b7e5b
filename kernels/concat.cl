// Copies one input's contiguous runs into their places in the output; a row per input. Each
// work-item fills aligned 16-byte chunks of the output.
//
// Operands: output, input. Options: CHUNKS per work-item; WIDE; REQUANTIZE, an 8-bit type or 0.
#include "kernels/lib/params.h"

typedef struct {
  Axes runs;  // Input and output strides in bytes.
  long run_bytes;
  long chunks;
  Divisor chunks_per_run;
  Requantization requantization;
} ConcatParams;

#ifdef __OPENCL_VERSION__
#include "kernels/lib/bytes.h"
#include "kernels/lib/types.h"

INLINE uint Translate(uint word, local const uchar* table) {
  if (!REQUANTIZE) return word;
  return table[word & 255] | table[word >> 8 & 255] << 8 | table[word >> 16 & 255] << 16 |
         (uint)table[word >> 24] << 24;
}

KERNEL(concat) {
  local uchar table[REQUANTIZE ? 256 : 1];
  FIND_ROW(ConcatParams);
  global uchar* const output = OPERAND(0);
  global const uchar* const input = OPERAND(1);

  uint4 words[CHUNKS];
  global uchar* to[CHUNKS];
  int bytes[CHUNKS];  // Under 16 at the ends of a run.
  UNROLL for (int i = 0; i < CHUNKS; ++i) {
    const Index chunk = (Index)group * (GROUP * CHUNKS) + i * GROUP + ITEM;
    const Index run = DivideIndex(chunk, params->chunks_per_run);
    const long2 at = Locate(&params->runs, run);
    const long aligned = 16 * (long)(chunk - run * (Index)params->chunks_per_run.size) -
                         Misalignment(output + at.y, 16);
    const long first = max(aligned, 0L);
    bytes[i] =
        chunk < (Index)params->chunks ? (int)(min(aligned + 16, params->run_bytes) - first) : 0;
    to[i] = output + at.y + first;
    words[i] = 0;
    if (bytes[i] > 0) words[i] = LoadWords(input + at.x + first, 4);
  }
#if REQUANTIZE
  for (int i = ITEM; i < 256; i += GROUP)
    table[i] = Requantize(REQUANTIZE, i, &params->requantization);
  barrier(CLK_LOCAL_MEM_FENCE);
#endif
  UNROLL for (int i = 0; i < CHUNKS; ++i) {
    uint4 chunk = (uint4)(Translate(words[i].x, table), Translate(words[i].y, table),
                          Translate(words[i].z, table), Translate(words[i].w, table));
    if (bytes[i] == 16) {
      *(global uint4*)to[i] = chunk;
    } else {
      NO_UNROLL for (int byte = 0; byte < bytes[i]; byte += 4, chunk = chunk.yzwx) {
        StorePart(chunk.x, 0, bytes[i] - byte, to[i] + byte);
      }
    }
  }
}

#endif
