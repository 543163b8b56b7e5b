// Runs a pixel program on whole pixels, for a dense output with its channels last. A work-group's
// pixels come and go through local memory in wide words, and a work-item takes each step on four
// pixels at once.
//
// Operands: the output, the images, and the two of lib/adjust.h.
// Options: those of lib/pixel_program.h, without a TENSOR, and of lib/adjust.h; DST and DST_LANES;
// QUADS, how often a work-item takes four pixels; PTX.
#include "kernels/lib/adjust.h"
#include "kernels/lib/params.h"

typedef struct {
  ImageLayout source;
  Divisor width;
  Divisor image_pixels;
  int pixels;
  int dense;
} MapPixelsParams;

#ifdef __OPENCL_VERSION__
#include "kernels/lib/bytes.h"
#include "kernels/lib/pixel_program.h"

#define GROUP_PIXELS (4 * QUADS * GROUP)
// The bytes of one pixel, and so the words of four.
#define IN_BYTES (LANES * SIZE_OF(OWN))
#define OUT_BYTES (DST_LANES * SIZE_OF(DST))
#define IN_TURNS ((QUADS * IN_BYTES + 3) / 4)

INLINE void LoadDense(global const uchar* from, int bytes, local uint4* to) {
  // Staying inside the source needs no branch, so all of the loads are under way at once.
  const int last = (bytes - 1) / 16;
  uint4 chunks[IN_TURNS];
  if (Misalignment(from, 16) == 0) {
    UNROLL for (int i = 0; i < IN_TURNS; ++i) {
      chunks[i] = ((global const uint4*)from)[min(i * GROUP + ITEM, last)];
    }
  } else {
    UNROLL for (int i = 0; i < IN_TURNS; ++i) {
      chunks[i] = LoadUnaligned(from + 16 * min(i * GROUP + ITEM, last), 4);
    }
  }
  UNROLL for (int i = 0; i < IN_TURNS; ++i) to[i * GROUP + ITEM] = chunks[i];
}

INLINE void LoadStrided(global const MapPixelsParams* params, global const uchar* from, int first,
                        int count, local uchar* to) {
  global const ImageLayout* const layout = &params->source;
  _Pragma("unroll 4") for (int i = 0; i < 4 * QUADS; ++i) {
    const int place = i * GROUP + ITEM;
    uint image = first + min(place, count - 1);
    uint y = TakeDigit(&image, params->image_pixels);
    const uint x = TakeDigit(&y, params->width);
    global const uchar* const at =
        from + (image * layout->image_stride + y * layout->row_stride + x * layout->column_stride);
    UNROLL for (int c = 0; c < LANES; ++c) {
      const uint bits = LOAD_BITS(global, SIZE_OF(OWN), at + c * layout->channel_stride);
      if (SIZE_OF(OWN) == 1) to[place * LANES + c] = (uchar)bits;
      if (SIZE_OF(OWN) == 2) ((local ushort*)to)[place * LANES + c] = (ushort)bits;
      if (SIZE_OF(OWN) == 4) ((local uint*)to)[place * LANES + c] = bits;
    }
  }
}

// Bytes are looked up in local memory, before they become floats. A work-group's pixels then
// belong to two images at most.
#define LOCAL_TABLES (ADJUST == kAdjustByTables && OWN == UINT8)
enum { kTableChunks = COLORS * kLevels / 16 };

// Gives how many of the pixels from `first` on take the first of the two images' tables.
INLINE int LoadTables(global const MapPixelsParams* params, global const uint4* from, int first,
                      int count, local uint4* to) {
  uint image = first;
  const int in_first = (int)params->image_pixels.size - TakeDigit(&image, params->image_pixels);
  const int chunks = in_first < count ? 2 * kTableChunks : kTableChunks;
  UNROLL for (int i = 0; i < 2 * kTableChunks; i += GROUP) {
    if (i + ITEM < chunks) to[i + ITEM] = from[(ulong)image * kTableChunks + i + ITEM];
  }
  return in_first;
}

// Each pixel has four places among the 16 `values`. `in_first` counts from the quad.
INLINE void UnpackQuad(local const uint* words, local const uchar* tables, int in_first,
                       float* values) {
  UNROLL for (int i = 0; i < 16; ++i) {
    values[i] = 0;
    if (i % 4 >= LANES) continue;
    const int byte = (i / 4 * LANES + i % 4) * SIZE_OF(OWN);
    const uint word = words[byte / 4];
    if (LOCAL_TABLES && i % 4 < COLORS) {
      local const uchar* const table = tables + (i / 4 < in_first ? 0 : 16 * kTableChunks);
      values[i] = (float)(table + ByteOf(word, byte % 4))[i % 4 * kLevels];
    } else if (OWN == UINT8) {
      values[i] = FloatOfByte(word, byte % 4, 0);
    } else {
      values[i] = FloatOfBits(OWN, LowBytes(word >> byte % 4 * 8, SIZE_OF(OWN)));
    }
  }
}

INLINE void PackQuad(const float* values, local uint* words) {
  enum { kPerWord = 4 / SIZE_OF(DST) };
  UNROLL for (int word = 0; word < OUT_BYTES; ++word) {
    uint packed = 0;
    int whole[4] = {0};
    UNROLL for (int i = 0; i < kPerWord; ++i) {
      const int element = word * kPerWord + i;
      const float value = values[element / DST_LANES * 4 + element % DST_LANES];
      // NVIDIA's conversion saturates, and takes a NaN to 0.
      if (PTX) whole[i] = convert_int_rte(value);
      packed |= LowBytes(BitsOfFloat(DST, Saturate(DST, value)), SIZE_OF(DST))
                << 8 * SIZE_OF(DST) * i;
    }
    words[word] = PTX && DST == UINT8 ? PackBytes(whole[0], whole[1], whole[2], whole[3]) : packed;
  }
}

KERNEL(map_pixels) {
  local uint4 loaded[IN_TURNS * GROUP];
  local uint4 results[GROUP_PIXELS * OUT_BYTES / 16];
  local uint4 new_levels[LOCAL_TABLES ? 2 * kTableChunks : 1];
  FIND_ROW(MapPixelsParams);
  const int first = group * GROUP_PIXELS;
  const int count = min(params->pixels - first, GROUP_PIXELS);
  if (params->dense) {
    LoadDense(OPERAND(1) + (long)first * IN_BYTES, count * IN_BYTES, loaded);
  } else {
    LoadStrided(params, OPERAND(1), first, count, (local uchar*)loaded);
  }
  const int in_first =
      LOCAL_TABLES ? LoadTables(params, (global const uint4*)OPERAND(2), first, count, new_levels)
                   : 0;
  barrier(CLK_LOCAL_MEM_FENCE);

  const Program program = PROGRAM;
  const uint channels[16] = {0, 1, 2, 3, 0, 1, 2, 3, 0, 1, 2, 3, 0, 1, 2, 3};
  NO_UNROLL for (int quad = ITEM; 4 * quad < count; quad += GROUP) {
    float values[16];
    UnpackQuad((local const uint*)loaded + quad * IN_BYTES, (local const uchar*)new_levels,
               in_first - 4 * quad, values);
    UNROLL for (int i = 0; ADJUST && !LOCAL_TABLES && i < 4; ++i) {
      const uint image = Divide(first + min(4 * quad + i, count - 1), params->image_pixels);
      AdjustPixel(ADJUST, OWN, OPERAND(2), OPERAND(3), image, values + 4 * i);
    }
    RunProgram(program, values, channels, 0, 0, 16);
    PackQuad(values, (local uint*)results + quad * OUT_BYTES);
  }
  barrier(CLK_LOCAL_MEM_FENCE);

  global uchar* const output = OPERAND(0) + (long)first * OUT_BYTES;
  const int bytes = count * OUT_BYTES;
  UNROLL for (int turn = 0; turn < GROUP_PIXELS * OUT_BYTES / 16; turn += GROUP) {
    if (turn + ITEM < bytes / 16) ((global uint4*)output)[turn + ITEM] = results[turn + ITEM];
  }
  const int byte = (bytes & -16) + ITEM;
  if (byte < bytes) output[byte] = ((local const uchar*)results)[byte];
}

#endif
