// Writes an image's patches as rows, through a pixel program. The output is a list of runs, each
// stored `repeat` times: a patch's pixels, or one channel of them. Neighbouring work-items store
// neighbouring chunks, and compute each once for all its repeats.
//
// Operands: the output and the images.
// Options: those of lib/pixel_program.h; types SRC and DST; WIDE; V, the elements of a chunk, which
// divides a run; CHUNKS, those of a work-item.
#include "kernels/lib/params.h"

typedef struct {
  ImageLayout source;
  long chunks;  // Without the repeats.
  long repeat;
  // The digits of a chunk's number, innermost first. One of the two for channels is 1.
  Divisor run_chunks;
  Divisor planes;
  Divisor merge;
  Divisor blocks_across;
  Divisor blocks_down;
  // Those of an element's place in its run.
  Divisor run_channels;
  Divisor side;
} PatchesParams;

#ifdef __OPENCL_VERSION__
#include "kernels/lib/pixel_program.h"

#define NextDigit(n, divisor) DigitOf(&(n), DivideIndex(n, divisor), (Index)(divisor).size)

INLINE Index DigitOf(Index* n, Index quotient, Index divisor) {
  const Index remainder = *n - quotient * divisor;
  *n = quotient;
  return remainder;
}

// Loads a chunk's elements and their channels, and gives where its first repeat goes, in chunks.
INLINE long LoadChunk(global const PatchesParams* params, global const uchar* images, Index n,
                      uint* bits, uint* channels) {
  Index place = NextDigit(n, params->run_chunks);
  const long target = (long)n * params->repeat * params->run_chunks.size + place;
  const Index plane = NextDigit(n, params->planes);
  const Index merge = (Index)params->merge.size;
  const Index side = (Index)params->side.size;
  Index column = NextDigit(n, params->merge);
  Index row = NextDigit(n, params->merge);
  column += NextDigit(n, params->blocks_across) * merge;
  row += NextDigit(n, params->blocks_down) * merge;

  place *= V;
  Index channel = NextDigit(place, params->run_channels);
  Index x = NextDigit(place, params->side);
  const Index run_channels = (Index)params->run_channels.size;
  const long across = params->source.column_stride;
  const long down = params->source.row_stride;
  const long deep = params->source.channel_stride;
  long at = n * params->source.image_stride + (row * side + place) * down +
            (column * side + x) * across + (plane + channel) * deep;
  const long to_next_pixel = across - (run_channels - 1) * deep;
  const long to_next_row = to_next_pixel + down - side * across;
  UNROLL for (int i = 0; i < V; ++i) {
    bits[i] = LOAD_BITS(global, SIZE_OF(SRC), images + at);
    channels[i] = (uint)(plane + channel);
    const bool ends_pixel = channel + 1 == run_channels;
    const bool ends_row = ends_pixel && x + 1 == side;
    at += ends_row ? to_next_row : ends_pixel ? to_next_pixel : deep;
    channel = ends_pixel ? 0 : channel + 1;
    x = ends_row ? 0 : ends_pixel ? x + 1 : x;
  }
  return target;
}

INLINE void StoreChunk(const uint* bits, global uchar* at) {
#if V == 1
  StoreBits(SIZE_OF(DST), bits[0], at);
#else
  const uint4 lanes = (uint4)(bits[0], bits[1], bits[2], bits[3]);
  if (SIZE_OF(DST) == 4) *(global uint4*)at = lanes;
  if (SIZE_OF(DST) == 2) *(global uint2*)at = (lanes.even & 0xffff) | lanes.odd << 16;
  if (SIZE_OF(DST) == 1) *(global uchar4*)at = convert_uchar4(lanes & 0xff);
#endif
}

KERNEL(patches) {
  FIND_ROW(PatchesParams);
  global uchar* const output = OPERAND(0);
  global const uchar* const images = OPERAND(1);
  const Program program = PROGRAM;
  const Index first = (Index)group * (GROUP * CHUNKS) + ITEM;
  const Index last = (Index)params->chunks - 1;
  uint bits[CHUNKS * V];
  uint channels[CHUNKS * V];
  long targets[CHUNKS];
  UNROLL for (int i = 0; i < CHUNKS; ++i) {
    const Index n = min(first + i * GROUP, last);
    targets[i] = LoadChunk(params, images, n, bits + i * V, channels + i * V);
  }
  KeepLoadsTogether();
#if STEPS || SRC != DST
  float values[CHUNKS * V];
  UNROLL for (int i = 0; i < CHUNKS * V; ++i) values[i] = FloatOfBits(SRC, bits[i]);
  RunProgram(program, values, channels, output, 0, CHUNKS * V);
  UNROLL for (int i = 0; i < CHUNKS * V; ++i) bits[i] = BitsOfFloat(DST, Saturate(DST, values[i]));
#endif
  const long run_chunks = params->run_chunks.size;
  const int repeat = (int)params->repeat;
  NO_UNROLL for (int turn = 0; turn < repeat; ++turn) {
    UNROLL for (int i = 0; i < CHUNKS; ++i) {
      global uchar* const at = output + (targets[i] + turn * run_chunks) * (V * SIZE_OF(DST));
      if (first + i * GROUP <= last) StoreChunk(bits + i * V, at);
    }
  }
}

#endif
