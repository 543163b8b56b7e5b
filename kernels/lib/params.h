// What the host and the kernels share. Both C++ and OpenCL C compile this, as they do the top of
// each .cl file, so the two always agree on a row's layout.
#pragma once

#ifndef __OPENCL_VERSION__
#include <sys/types.h>  // uint and ulong
typedef unsigned char uchar;
static_assert(sizeof(long) == 8, "OpenCL's long has 64 bits");
#endif

// A launch's table is one `uint` per row, the work-group at which that row ends, and then the rows.
// A row is its operands, each a slot and an offset in bytes, and then the kernel's parameters.
// The last two operands are the pixel program's.
enum { kProgramOperand = 6, kTensorOperand = 7 };
enum { kRowOperands = 8, kSlabsPerLaunch = 5, kSlotShift = 56, kRowAlignment = 16 };

// Divides numbers under 2^31 with a multiplication.
typedef struct {
  long size;
  uint multiplier;
  uint shift;
} Divisor;

// A loop over two operands at once.
typedef struct {
  Divisor count;
  long a_stride;
  long b_stride;
} Axis;

// One more than a tensor's, since FLOAT64 moves as pairs of words.
enum { kMaxAxes = 9 };

// Innermost first; at least one.
typedef struct {
  long rank;
  Axis axis[kMaxAxes];
} Axes;

// Element i of a dense tensor is in channel i / inner % count.
typedef struct {
  Divisor inner;
  Divisor count;
} ChannelIndex;

// From one 8-bit quantization to another.
typedef struct {
  float from_zero;
  float from_scale;
  float to_zero;
  float to_scale;
} Requantization;

typedef struct {
  // In bytes.
  long image_stride;
  long row_stride;
  long column_stride;
  long channel_stride;
  int width;
  int height;
} ImageLayout;

// An image kernel's work-group computes one tile, this wide and TILE_HEIGHT high.
enum { kTileWidth = 64 };

// The window of its output that an image kernel computes, and where that goes.
typedef struct {
  ImageLayout window;
  Divisor tiles_across;
  Divisor tiles_down;
  // The window's corner in the whole output, and within the first tile.
  int x;
  int y;
  int skip_x;
  int skip_y;
  long channels;
} ImageStore;

// Numbered as in the contract.
typedef enum {
  kBorderConstant = 1,
  kBorderReplicate,
  kBorderReflect,
  kBorderReflect101,
  kBorderPeriodic,
} Border;
