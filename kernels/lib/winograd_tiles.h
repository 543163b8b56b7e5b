// Between images and Winograd's transformed tiles, which are FLOAT32 [point][tile][channel]
// whatever the tensors' type.
//
// Options: those of lib/winograd.h; SRC; PACKED, if the lanes are contiguous and aligned in the
// image; WHOLE_ROWS, if each row of a 4x4 tile of the output is; those of lib/pixel_program.h.
#pragma once

#include "kernels/lib/conv.h"

// A work-item takes LANES channels of one tile; work-items
// run over `run` such vectors, then over kTileRun tiles, then the remaining channels and tiles.
enum { kTileRun = 16 };
typedef struct {
  ImageLayout image;
  Divisor run;
  Divisor runs;
  Divisor tiles_across;
  Divisor tiles_down;
  int has_bias;
  int first_tile;
  int tiles;  // Of this band.
  int channels;
  int padded_channels;  // In the transformed tiles.
  int top;
  int left;
} WinogradParams;

#ifdef __OPENCL_VERSION__
#include "kernels/lib/pixel_program.h"
#include "kernels/lib/winograd.h"

typedef struct {
  int channel;
  int y;  // The tile's corner in the output.
  int x;
  long offset;  // Of that image and channel, in bytes.
} TilePlace;

// `tile` counts from the band's first.
INLINE TilePlace PlaceOfTile(global const WinogradParams* params, uint tile, int channel) {
  uint image = params->first_tile + tile;
  const int x = TakeDigit(&image, params->tiles_across) * TILE;
  const int y = TakeDigit(&image, params->tiles_down) * TILE;
  return (TilePlace){channel, y, x,
                     image * params->image.image_stride + channel * params->image.channel_stride};
}

typedef struct {
  bool exists;
  TilePlace place;
  long index;  // In the transformed tiles, in Lanes, at the first point.
  long point_stride;
} TileWork;

INLINE TileWork WorkOfItem(global const WinogradParams* params, uint item) {
  const uint within_run = TakeDigit(&item, params->run);
  uint tile = item / kTileRun;
  const int vector = TakeDigit(&tile, params->runs) * (uint)params->run.size + within_run;
  tile = tile * kTileRun + item % kTileRun;
  const int vectors = params->padded_channels / LANES;
  return (TileWork){tile < params->tiles && vector < vectors,
                    PlaceOfTile(params, tile, vector * LANES), (long)tile * vectors + vector,
                    (long)params->tiles * vectors};
}

// Unrolling this over a CPU's lanes only slows the compiler.
#if LANES > 4
#define EACH_LANE NO_UNROLL for (int i = 0; i < LANES; ++i)
#else
#define EACH_LANE UNROLL for (int i = 0; i < LANES; ++i)
#endif

// The first `count` lanes exist. If `packed`, all do, and are contiguous and aligned.
INLINE Lanes ReadLanes(global const uchar* at, long stride, int count, bool packed) {
#if LANES > 1
  if (packed) {
    return SRC == FLOAT16 ? WITH_LANES(vloada_half)(0, (global const half*)at)
                          : *(global const Lanes*)at;
  }
#endif
  union {
    Lanes all;
    float each[LANES];
  } lanes;
  EACH_LANE { lanes.each[i] = i < count ? ReadElement(at + i * stride) : 0; }
  return lanes.all;
}

INLINE float LaneOf(Lanes values, int lane) {
  const union {
    Lanes all;
    float each[LANES];
  } lanes = {values};
  return lanes.each[lane];
}

INLINE void WriteLanes(Lanes values, global uchar* at, long stride, int count, bool packed) {
#if LANES > 1
  if (packed) {
    if (SRC == FLOAT16) {
      JOIN(WITH_LANES(vstorea_half), _rte)(values, 0, (global half*)at);
    } else {
      *(global Lanes*)at = values;
    }
    return;
  }
#endif
  EACH_LANE {
    if (i < count) WriteElement(LaneOf(values, i), at + i * stride);
  }
}

// A row or a column of the input.
typedef struct {
  long offset;
  uint mask;  // 0 in the padding.
} Line;

INLINE Line NearestLine(int index, int size, long stride) {
  return (Line){(uint)min(max(index, 0), size - 1) * stride, ((index - size) & ~index) >> 31};
}

// Reads a tile of the input, and transforms it.
INLINE void ReadTile(global const WinogradParams* params, TilePlace place,
                     global const uchar* input, Lanes points[SPAN * SPAN]) {
  const ImageLayout image = params->image;
  const int count = params->channels - place.channel;
  if (count <= 0 || image.height == 0 || image.width == 0) {
    UNROLL for (int i = 0; i < SPAN * SPAN; ++i) points[i] = 0;
    return;
  }
  // Reading the nearest pixel and masking it takes fewer instructions than a test for each.
  Line columns[SPAN];
  UNROLL for (int x = 0; x < SPAN; ++x) {
    columns[x] = NearestLine(place.x - params->left + x, image.width, image.column_stride);
  }
  UNROLL for (int y = 0; y < SPAN; ++y) {
    const Line row = NearestLine(place.y - params->top + y, image.height, image.row_stride);
    global const uchar* const from = input + place.offset + row.offset;
    UNROLL for (int x = 0; x < SPAN; ++x) {
      const Lanes value = ReadLanes(from + columns[x].offset, image.channel_stride, count, PACKED);
      points[y * SPAN + x] =
          WITH_LANES(as_float)(WITH_LANES(as_uint)(value) & row.mask & columns[x].mask);
    }
  }
  UNROLL for (int y = 0; y < SPAN; ++y) TransformInput(points + y * SPAN, 1);
  UNROLL for (int x = 0; x < SPAN; ++x) TransformInput(points + x, SPAN);
}

// `at` is where the first lane will be stored.
INLINE Lanes RunOnLanes(Program program, Lanes values, int channel, global const uchar* at,
                        long stride) {
  union {
    Lanes all;
    float each[LANES];
  } lanes = {values};
  uint channels[LANES];
  UNROLL for (int i = 0; i < LANES; ++i) channels[i] = channel + i;
  RunProgram(program, lanes.each, channels, at, stride, LANES);
  return lanes.all;
}

// Transforms a tile's products, adds the bias, runs the program, and writes what lies within the
// output.
INLINE void WriteTile(global const WinogradParams* params, TilePlace place,
                      Lanes points[SPAN * SPAN], global const uchar* biases, global uchar* output,
                      Program program) {
  const ImageLayout image = params->image;
  const int count = params->channels - place.channel;
  global uchar* const corner =
      output + place.offset + place.y * image.row_stride + place.x * image.column_stride;
  Lanes bias = 0;
  if (params->has_bias) {
    bias = ReadLanes(biases + (long)place.channel * ELEMENT, ELEMENT, count, false);
  }
  UNROLL for (int x = 0; x < SPAN; ++x) TransformOutput(points + x, SPAN);
  UNROLL for (int y = 0; y < TILE; ++y) {
    TransformOutput(points + y * SPAN, 1);
    if (place.y + y >= image.height) return;
    global uchar* const to = corner + y * image.row_stride;
    Lanes row[TILE];
    UNROLL for (int x = 0; x < TILE; ++x) row[x] = points[y * SPAN + x] + bias;
    UNROLL_UNLESS_INTERPRETED for (int x = 0; x < TILE; ++x) {
      row[x] = RunOnLanes(program, row[x], place.channel, to + x * image.column_stride,
                          image.channel_stride);
    }
#if WHOLE_ROWS
    EACH_LANE {
      if (i >= count) continue;
      WriteFour(
          (float4)(LaneOf(row[0], i), LaneOf(row[1], i), LaneOf(row[2], i), LaneOf(row[3], i)),
          to + i * image.channel_stride);
    }
#else
    UNROLL for (int x = 0; x < TILE; ++x) {
      if (place.x + x >= image.width) continue;
      WriteLanes(row[x], to + x * image.column_stride, image.channel_stride, count, PACKED);
    }
#endif
  }
}

#endif
