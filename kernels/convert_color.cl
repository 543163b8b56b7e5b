// The colour conversions that are more than a change of index: with alpha, and from YUV.
//
// Operands: the output, the images.
// Options: those of lib/image.h; SOURCE_LANES, or 0 for YUV. LANES is the target's; PTX.
// Tiles lie on a grid fixed to the whole output, so they start where a chroma sample does.
#include "kernels/lib/params.h"

typedef struct {
  ImageStore store;
  // For YUV, of the Y plane.
  ImageLayout source;
  // From an image's start to its first U and V; between chroma samples, and between their rows.
  long u_offset;
  long v_offset;
  long chroma_step;
  long chroma_stride;
  // Whether to exchange the first and third channels.
  int swap;
  float alpha;
  float y_offset;
  float y_scale;
  float red_per_v;
  float green_per_u;
  float green_per_v;
  float blue_per_u;
} ConvertColorParams;

#ifdef __OPENCL_VERSION__
#include "kernels/lib/image.h"

INLINE void PutPixel(global const ConvertColorParams* params, const Tile* tile, int row,
                     float4 pixel) {
  if (params->swap) pixel = pixel.zyxw;
  if (SOURCE_LANES < 4) pixel.w = params->alpha;
  Put(tile, row, 0, pixel);
}

INLINE void FromChannels(global const ConvertColorParams* params, const Tile* tile,
                         global const uchar* image) {
  enum { kAtOnce = 8 };
  const ImageLayout layout = LoadLayout(&params->source);
  // Staying inside the window needs no branch, so the loads are under way at once.
  image += (tile->corner.x + min(COLUMN, tile->end.x - 1)) * layout.column_stride;
  NO_UNROLL for (int top = FIRST_ROW; top < tile->end.y; top += kAtOnce * ROW_STEP) {
    float4 pixels[kAtOnce];
    UNROLL for (int i = 0; i < kAtOnce; ++i) {
      const int y = tile->corner.y + min(top + i * ROW_STEP, tile->end.y - 1);
      pixels[i] =
          LoadLanes(OWN, image + y * layout.row_stride, layout.channel_stride, SOURCE_LANES);
    }
    UNROLL_UNLESS_INTERPRETED for (int i = 0; i < kAtOnce; ++i) {
      PutPixel(params, tile, top + i * ROW_STEP, SOURCE_LANES == 1 ? pixels[i].xxxx : pixels[i]);
    }
  }
}

// A tile's samples: its rows of Y, and then half as many of chroma. Those have U and V in pairs, or
// in their two halves, as the source does.
enum { kRowChunks = kTileWidth / 16, kSampleChunks = kRowChunks * TILE_HEIGHT * 3 / 2 };

INLINE void LoadSamples(global const ConvertColorParams* params, const Tile* tile,
                        global const uchar* image, local uint4* samples) {
  enum { kTurns = (kSampleChunks + GROUP - 1) / GROUP };
  const int chunk = (uint)ITEM % kRowChunks;
  const bool pairs = params->chroma_step == 2;
  const int chroma_x = pairs ? 16 * chunk : 32 * (chunk % 2);
  global const uchar* const chroma = image +
                                     (pairs || chunk < 2 ? params->u_offset : params->v_offset) +
                                     (tile->corner.x + chroma_x) / (pairs ? 1 : 2);
  uint4 loaded[kTurns];
  UNROLL for (int i = 0; i < kTurns; ++i) {
    const int row = (uint)(i * GROUP + ITEM) / kRowChunks;
    const bool luma = row < TILE_HEIGHT;
    const int2 at = luma ? (int2)(16 * chunk, row) : (int2)(chroma_x, 2 * (row - TILE_HEIGHT));
    const int y = tile->corner.y + at.y;
    loaded[i] = 0;
    if (at.x >= tile->end.x || at.y >= tile->end.y) continue;
    loaded[i] = LoadWords(luma ? image + (y * params->source.row_stride + tile->corner.x + at.x)
                               : chroma + y / 2 * params->chroma_stride,
                          4);
  }
  UNROLL for (int i = 0; i < kTurns; ++i) {
    if (i * GROUP + ITEM < kSampleChunks) samples[i * GROUP + ITEM] = loaded[i];
  }
  barrier(CLK_LOCAL_MEM_FENCE);
}

INLINE void FromYuv(global const ConvertColorParams* params, const Tile* tile,
                    local const uchar* samples) {
  enum { kRun = STEPS && !CHAIN ? 2 : 8 };
  const bool pairs = params->chroma_step == 2;
  local const uchar* const us =
      samples + kTileWidth * TILE_HEIGHT + (pairs ? COLUMN & ~1 : COLUMN / 2);
  local const uchar* const vs = us + (pairs ? 1 : kTileWidth / 2);
  NO_UNROLL for (int top = FIRST_ROW * kRun; top < tile->end.y; top += ROW_STEP * kRun) {
    float4 pixels[kRun];
    UNROLL for (int i = 0; i < kRun; ++i) {
      const float level =
          FloatOfByte(samples[(top + i) * kTileWidth + COLUMN], 0, params->y_offset);
      const float luma = fmax(level, 0.0f) * params->y_scale;
      const float u = FloatOfByte(us[(top / 2 + i / 2) * kTileWidth], 0, 128);
      const float v = FloatOfByte(vs[(top / 2 + i / 2) * kTileWidth], 0, 128);
      pixels[i] = (float4)(fma(params->red_per_v, v, luma),
                           fma(params->green_per_u, u, fma(params->green_per_v, v, luma)),
                           fma(params->blue_per_u, u, luma), 0);
    }
    UNROLL for (int i = 0; i < kRun; ++i) PutPixel(params, tile, top + i, pixels[i]);
  }
}

KERNEL(convert_color) {
  local uint4 samples[SOURCE_LANES == 0 ? kSampleChunks : 1];
  FIND_ROW(ConvertColorParams);
  DECLARE_TILE(tile, &params->store);
  global const uchar* const image = OPERAND(1) + tile.image * params->source.image_stride;
#if SOURCE_LANES == 0
  LoadSamples(params, &tile, image, samples);
  FromYuv(params, &tile, (local const uchar*)samples);
#else
  FromChannels(params, &tile, image);
#endif
  Flush(&tile);
}

#endif
