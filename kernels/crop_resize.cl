// Both passes of Pillow's resize for each box of one image. Only the device knows how large a box
// is, so nothing between the passes goes to global memory: a work-group makes the first pass's
// results a band at a time, and adds each band into its tile.
//
// Operands: the output, the image, and box_taps's tables for columns and rows.
// Options: those of lib/image.h; DOWN_FIRST.
#include "kernels/lib/box_taps.h"

typedef struct {
  ImageStore store;
  ImageLayout source;
  // Of the whole output, and so of the tables' rows.
  int width;
  int height;
  int most_column_taps;
  int most_row_taps;
} CropResizeParams;

#ifdef __OPENCL_VERSION__
#define IN_RANGE (OWN == UINT8)
#define ROUNDED IN_RANGE
#include "kernels/lib/image.h"

// `Held` is a pixel between the passes.
#if OWN == UINT8
typedef int4 Sum;
typedef uint Held;
#define NO_SUM ((Sum)(1 << (kWeightBits - 1)))
INLINE Sum Accumulate(int weight, Sum value, Sum sum) { return weight * value + sum; }
INLINE Sum LoadTap(global const uchar* at, long stride) {
  int values[4] = {0};
  UNROLL for (int i = 0; i < LANES; ++i) values[i] = at[i * stride];
  return vload4(0, values);
}
INLINE Held Hold(Sum sum) {
  int sums[4];
  vstore4(sum, 0, sums);
  return PixelOfSums(sums);
}
INLINE Sum Unhold(Held word) {
  return (Sum)(ByteOf(word, 0), ByteOf(word, 1), ByteOf(word, 2), ByteOf(word, 3));
}
#else
typedef float4 Sum;
typedef float4 Held;
#define NO_SUM ((Sum)0)
INLINE Sum Accumulate(int weight, Sum value, Sum sum) {
  return fma((Sum)as_float(weight), value, sum);
}
INLINE Sum LoadTap(global const uchar* at, long stride) {
  return LoadLanes(OWN, at, stride, LANES);
}
INLINE Held Hold(Sum sum) { return sum; }
INLINE Sum Unhold(Held pixel) { return pixel; }
#endif

// `taps` points at one output index in a table's first row, and `pitch` is a row's length.
INLINE int FirstTap(global const int* taps, long pitch) { return taps[kFirstTapRow * pitch]; }
INLINE int TapCount(global const int* taps, long pitch) { return taps[kTapCountRow * pitch]; }

// Over the pixels that lie `step` bytes apart from `line` on.
INLINE Sum FirstPass(global const int* taps, long pitch, global const uchar* line, long step,
                     long channel_stride) {
  global const uchar* const first = line + FirstTap(taps, pitch) * step;
  const int count = TapCount(taps, pitch);
  Sum sum = NO_SUM;
  _Pragma("unroll 2") for (int tap = 0; tap < count; ++tap) {
    sum = Accumulate(taps[(kWeightRows + tap) * pitch], LoadTap(first + tap * step, channel_stride),
                     sum);
  }
  return sum;
}

// Adds the taps that fall on source indices `start` to `end`, which lie `step` apart in `band`.
INLINE Sum SecondPass(global const int* taps, long pitch, local const Held* band, int step,
                      int start, int end, Sum sum) {
  const int first = FirstTap(taps, pitch);
  end = min(end, first + TapCount(taps, pitch));
  NO_UNROLL for (int at = max(first, start); at < end; ++at) {
    sum = Accumulate(taps[(kWeightRows + at - first) * pitch], Unhold(band[(at - start) * step]),
                     sum);
  }
  return sum;
}

KERNEL(crop_resize) {
  FIND_ROW(CropResizeParams);
  enum { kRows = TILE_HEIGHT / ROW_STEP, kBand = DOWN_FIRST ? kTileWidth : TILE_HEIGHT };
  DECLARE_TILE(tile, &params->store);
  local Held band[TILE_HEIGHT * kTileWidth];
  const ImageLayout layout = LoadLayout(&params->source);
  const long width = params->width;
  const long height = params->height;
  global const int* const columns =
      (global const int*)OPERAND(2) +
      (tile.image * width * (kWeightRows + params->most_column_taps) + tile.corner.x);
  global const int* const rows =
      (global const int*)OPERAND(3) +
      (tile.image * height * (kWeightRows + params->most_row_taps) + tile.corner.y);
  // The source indices that the tile's second pass reads.
  const long pitch = DOWN_FIRST ? width : height;
  global const int* const last = DOWN_FIRST ? columns + tile.end.x - 1 : rows + tile.end.y - 1;
  const int begin = FirstTap(DOWN_FIRST ? columns : rows, pitch);
  const int end = FirstTap(last, pitch) + TapCount(last, pitch);

  FOR_EACH_CHANNEL (tile, channel) {
    global const uchar* const image = OPERAND(1) + channel * layout.channel_stride;
    Sum sums[kRows];
    UNROLL for (int i = 0; i < kRows; ++i) sums[i] = NO_SUM;
    NO_UNROLL for (int start = begin; start < end; start += kBand) {
      NO_UNROLL for (int row = FIRST_ROW; row < TILE_HEIGHT; row += ROW_STEP) {
        local Held* const to = band + row * kTileWidth + COLUMN;
        if (DOWN_FIRST && row < tile.end.y && start + COLUMN < end) {
          *to = Hold(FirstPass(rows + row, height, image + (start + COLUMN) * layout.column_stride,
                               layout.row_stride, layout.channel_stride));
        } else if (!DOWN_FIRST && COLUMN < tile.end.x && start + row < end) {
          *to = Hold(FirstPass(columns + COLUMN, width, image + (start + row) * layout.row_stride,
                               layout.column_stride, layout.channel_stride));
        }
      }
      barrier(CLK_LOCAL_MEM_FENCE);
      UNROLL for (int i = 0; i < kRows; ++i) {
        const int row = FIRST_ROW + i * ROW_STEP;
        if (InWindow(&tile, row)) {
          sums[i] =
              SecondPass(DOWN_FIRST ? columns + COLUMN : rows + row, pitch,
                         band + (DOWN_FIRST ? row * kTileWidth : COLUMN),
                         DOWN_FIRST ? 1 : kTileWidth, start, min(start + kBand, end), sums[i]);
        }
      }
      barrier(CLK_LOCAL_MEM_FENCE);
    }
    // Through the work-item's own places in the band, so that the store is compiled only once.
    UNROLL for (int i = 0; i < kRows; ++i) {
      band[(FIRST_ROW + i * ROW_STEP) * kTileWidth + COLUMN] = Hold(sums[i]);
    }
    FOR_EACH_PIXEL (tile, row) {
      Put(&tile, row, channel, convert_float4(Unhold(band[row * kTileWidth + COLUMN])));
    }
  }
  Flush(&tile);
}

#endif
