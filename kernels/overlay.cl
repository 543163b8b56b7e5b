// Mixes each pixel of an image with an overlay's. The overlay covers all of the window.
//
// Operands: the output, the images, the overlays.
// Options: those of lib/image.h; OVERLAY_LANES, the overlay's channels, or 0 to blend by `weight`
// alone. Two or four channels end in alpha.
#include "kernels/lib/params.h"

typedef struct {
  ImageStore store;
  ImageLayout source;
  ImageLayout overlay;
  // Where the overlay's corner lies in the whole output.
  int left;
  int top;
  // The overlay's share, or its opacity.
  float weight;
  // The alpha of an opaque pixel.
  float opaque;
} OverlayParams;

#ifdef __OPENCL_VERSION__
#include "kernels/lib/image.h"

#define TURNS (TILE_HEIGHT / ROW_STEP)

// Gives either end exactly, even if the other is not finite.
INLINE float4 Mix(float4 a, float4 b, float weight) {
  return weight == 0 ? a : weight == 1 ? b : fma((float4)weight, b - a, a);
}

INLINE float4 BlendPixels(float4 a, float4 b, float weight) {
  // Pillow rounds the product, and then cuts the sum.
  return OWN == UINT8 ? floor(a + weight * (b - a)) : Mix(a, b, weight);
}

// Pillow's alpha_composite weighs colours in 128ths of a level, and divides by 255 with shifts.
INLINE float4 OverBytes(float4 below, uint below_alpha, float4 above, uint alpha, float* covered) {
  enum { kWhole = 255 * 128 };
  const uint cover = 255 * alpha + below_alpha * (255 - alpha);
  const uint share = alpha * (255 * kWhole) / max(cover, 1U);
  const uint4 sum =
      convert_uint4(above) * share + convert_uint4(below) * (kWhole - share) + 128 * 128;
  *covered = (cover + 127) / 255;
  return convert_float4((sum + (sum >> 8)) >> 15);
}

INLINE float4 Composite(float4 below, float4 above, float opacity, float opaque) {
  const float given = OVERLAY_LANES == 4 ? above.w : OVERLAY_LANES == 2 ? above.y : opaque;
  const float below_alpha = LANES == 4 ? below.w : below.y;
  // A NaN is clear.
  const float alpha = fmin(fmax(given, 0.0f), opaque) * opacity;
  float covered = 0;
  float4 pixel;
  if (OWN == UINT8 && LANES % 2 == 1) {
    // No exact result lies near a half, so the store rounds it as Pillow's paste does.
    return fma((float4)(RoundTo(UINT8, alpha) * (1.0f / 255)), above - below, below);
  } else if (LANES % 2 == 1) {
    return Mix(below, above, alpha / opaque);
  } else if (OWN == UINT8) {
    pixel = OverBytes(below, (uint)below_alpha, above, (uint)RoundTo(UINT8, alpha), &covered);
  } else {
    covered = fma(fmin(fmax(below_alpha, 0.0f), opaque), 1 - alpha / opaque, alpha);
    pixel = Mix(below, above, alpha == 0 ? 0 : alpha / covered);
    if (alpha == 0) covered = below_alpha;
  }
  return LANES == 4 ? (float4)(pixel.xyz, covered) : (float4)(pixel.x, covered, 0, 0);
}

KERNEL(overlay) {
  FIND_ROW(OverlayParams);
  DECLARE_TILE(tile, &params->store);
  const ImageLayout source = LoadLayout(&params->source);
  const ImageLayout overlay = LoadLayout(&params->overlay);
  const int top = params->top;
  const float weight = params->weight;
  const float opaque = params->opaque;
  // Staying inside the window needs no branch, so all of a work-item's loads are under way at once.
  const int x = tile.corner.x + min(COLUMN, tile.end.x - 1);
  global const uchar* const source_column =
      OPERAND(1) + (tile.image * source.image_stride + x * source.column_stride);
  global const uchar* const overlay_column =
      OPERAND(2) + (tile.image * overlay.image_stride + (x - params->left) * overlay.column_stride);
  FOR_EACH_CHANNEL (tile, channel) {
    float4 pixels[TURNS];
    UNROLL for (int i = 0; i < TURNS; ++i) {
      const int y = tile.corner.y + min(FIRST_ROW + i * ROW_STEP, tile.end.y - 1);
      const float4 below =
          LoadLanes(OWN, source_column + (y * source.row_stride + channel * source.channel_stride),
                    source.channel_stride, LANES);
      const float4 above = LoadLanes(
          OWN, overlay_column + ((y - top) * overlay.row_stride + channel * overlay.channel_stride),
          overlay.channel_stride, OVERLAY_LANES > 0 ? OVERLAY_LANES : LANES);
      pixels[i] = OVERLAY_LANES > 0 ? Composite(below, above, weight, opaque)
                                    : BlendPixels(below, above, weight);
    }
    UNROLL_UNLESS_INTERPRETED for (int i = 0; i < TURNS; ++i) {
      Put(&tile, FIRST_ROW + i * ROW_STEP, channel, pixels[i]);
    }
  }
  Flush(&tile);
}

#endif
