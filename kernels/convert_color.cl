// The colour conversions that are more than a change of index: with alpha, and from YUV.
//
// Operands: the output, the images.
// Options: those of lib/image.h; SOURCE_LANES, or 0 for YUV. LANES is the target's.
#include "kernels/lib/params.h"

typedef struct {
  ImageStore store;
  // For YUV, of the Y plane, which is dense.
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

KERNEL(convert_color) {
  FIND_ROW(ConvertColorParams);
  DECLARE_TILE(tile, &params->store);
  const ImageLayout layout = LoadLayout(&params->source);
  global const uchar* const image = OPERAND(1) + tile.image * layout.image_stride;
  // Staying inside the window needs no branch, so all of a work-item's loads are under way at once.
  const int x = tile.corner.x + min(COLUMN, tile.end.x - 1);
  float4 pixels[TILE_HEIGHT / ROW_STEP];
  UNROLL for (int i = 0; i < TILE_HEIGHT / ROW_STEP; ++i) {
    const int y = tile.corner.y + min(FIRST_ROW + i * ROW_STEP, tile.end.y - 1);
    global const uchar* const at = image + (y * layout.row_stride + x * layout.column_stride);
    if (SOURCE_LANES > 0) {
      pixels[i] = LoadLanes(OWN, at, layout.channel_stride, SOURCE_LANES);
    } else {
      global const uchar* const chroma =
          image + (y / 2 * params->chroma_stride + x / 2 * params->chroma_step);
      const float luma = fmax(LoadFloat(UINT8, at) - params->y_offset, 0.0f) * params->y_scale;
      const float u = LoadFloat(UINT8, chroma + params->u_offset) - 128;
      const float v = LoadFloat(UINT8, chroma + params->v_offset) - 128;
      pixels[i] = (float4)(fma(params->red_per_v, v, luma),
                           fma(params->green_per_u, u, fma(params->green_per_v, v, luma)),
                           fma(params->blue_per_u, u, luma), 0);
    }
  }
  UNROLL for (int i = 0; i < TILE_HEIGHT / ROW_STEP; ++i) {
    float4 pixel = SOURCE_LANES == 1 ? pixels[i].xxxx : pixels[i];
    if (params->swap) pixel = pixel.zyxw;
    if (SOURCE_LANES < 4) pixel.w = params->alpha;
    Put(&tile, FIRST_ROW + i * ROW_STEP, 0, pixel);
  }
  Flush(&tile);
}

#endif
