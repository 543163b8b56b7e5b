// Affine and perspective warps.
//
// A float cannot place a pixel accurately in an 8K image, so each tile's centre is mapped with
// pairs of floats, and its pixels as small offsets from there. Tiles lie on a grid fixed to the
// whole output, so cropping a warp does not change its pixels.
//
// Operands: the output, the images, the matrices and the border value.
// Options: those of lib/source_box.h; PERSPECTIVE; MOST_TILES per work-group.
#include "kernels/lib/params.h"

enum { kWarpTileHeight = 32 };

typedef struct {
  ImageStore store;
  ImageLayout source;
  int border;
  // In matrices: 0 or 1. Each is nine pairs of floats, taking the output to the source.
  int matrix_stride;
  // A work-group takes several tiles in turn, and surveys them side by side.
  uint tiles;
  uint tiles_per_group;
} WarpParams;

#ifdef __OPENCL_VERSION__
#include "kernels/lib/float_pair.h"
#include "kernels/lib/source_box.h"

#define CENTRE ((int2)(kTileWidth / 2, TILE_HEIGHT / 2))
// How far from its origin a float offset is still accurate enough for the type.
#define REACH (SIZE_OF(SRC) == 1 ? 1000.0f : 80.0f)

// The map near one output pixel. That pixel plus (dx, dy) reads the source at
// origin + (base + per_x dx + per_y dy) / (w.x + w.y dx + w.z dy).
typedef struct {
  int2 origin;
  float2 base;
  float2 per_x;
  float2 per_y;
  float4 w;
} Anchor;

// What one work-item works out for a whole tile.
typedef struct {
  Anchor anchor;
  // Whether the anchor serves every pixel; if not, as near a horizon, each is its own anchor.
  int anchored;
  int only_border;
  Box box;
  uint origin_in_box;
  Tile tile;
  Source source;
  global const Pair* matrix;
} Survey;

INLINE Pair MapRow(global const Pair* row, Pair x, Pair y) {
  return PairFma(row[0], x, PairFma(row[1], y, row[2]));
}

INLINE Anchor AnchorAt(global const Pair* matrix, int2 pixel) {
  const Pair x = PairOfInt(pixel.x);
  const Pair y = PairOfInt(pixel.y);
  const Pair u = MapRow(matrix, x, y);
  const Pair v = MapRow(matrix + 3, x, y);
  const Pair w = PERSPECTIVE ? MapRow(matrix + 6, x, y) : (Pair)(1, 0);
  const float2 origin = fmin(fmax(rint((float2)(u.x, v.x) / w.x), -FARTHEST), FARTHEST);
  const Pair less_u = (Pair)(-origin.x, 0);
  const Pair less_v = (Pair)(-origin.y, 0);
  Anchor anchor;
  anchor.origin = convert_int2(origin);
  if (PERSPECTIVE) {
    anchor.base = (float2)(PairFma(less_u, w, u).x, PairFma(less_v, w, v).x);
    anchor.per_x =
        (float2)(PairFma(less_u, matrix[6], matrix[0]).x, PairFma(less_v, matrix[6], matrix[3]).x);
    anchor.per_y =
        (float2)(PairFma(less_u, matrix[7], matrix[1]).x, PairFma(less_v, matrix[7], matrix[4]).x);
    anchor.w = (float4)(w.x, matrix[6].x, matrix[7].x, 0);
  } else {
    anchor.base = ((float2)(u.x, v.x) - origin) + (float2)(u.y, v.y);
    anchor.per_x = (float2)(matrix[0].x, matrix[3].x);
    anchor.per_y = (float2)(matrix[1].x, matrix[4].x);
    anchor.w = (float4)(1, 0, 0, 0);
  }
  return anchor;
}

INLINE float Reciprocal(float w) {
  float rough;
#if PTX
  asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(rough) : "f"(w));  // Without the steps for tiny w.
#else
  rough = native_recip(w);
#endif
  return fma(fma(-w, rough, 1.0f), rough, rough);
}

INLINE float2 OffsetAt(const Anchor* anchor, float dx, float dy) {
  const float2 offset =
      fma(anchor->per_y, (float2)dy, fma(anchor->per_x, (float2)dx, anchor->base));
  if (!PERSPECTIVE) return offset;
  return offset * Reciprocal(fma(anchor->w.z, dy, fma(anchor->w.y, dx, anchor->w.x)));
}

// A store to local memory holds up the loads after it, so a work-item samples a few pixels at a
// time.
#define AT_ONCE (STEPS || INTERPOLATION == CUBIC ? 1 : 4)
#define BAND_ROWS (AT_ONCE * ROW_STEP)

// Given its tile, source and matrix.
INLINE void CompleteSurvey(Survey* survey) {
  const Anchor anchor = survey->anchor = AnchorAt(survey->matrix, survey->tile.corner + CENTRE);
  // Judged on the whole tile, whatever the window. While w keeps well away from 0, the tile's image
  // is convex and its corners bound it.
  const float least_w =
      fabs(anchor.w.x) - (fabs(anchor.w.y) * CENTRE.x + fabs(anchor.w.z) * CENTRE.y);
  const float2 farthest =
      fabs(anchor.base) + fabs(anchor.per_x) * CENTRE.x + fabs(anchor.per_y) * CENTRE.y;
  survey->anchored = least_w > 0.5f * fabs(anchor.w.x) + 1e-30f && farthest.x <= REACH * least_w &&
                     farthest.y <= REACH * least_w;
  survey->box.rows = 0;
  survey->only_border = false;
  if (!survey->anchored) return;

  const float2 first =
      convert_float2((int2)(survey->tile.first.x, survey->tile.first.y & -BAND_ROWS) - CENTRE);
  const float2 last = convert_float2(
      (int2)(survey->tile.end.x - 1, (survey->tile.end.y - 1) | (BAND_ROWS - 1)) - CENTRE);
  float2 low = INFINITY;
  float2 high = -INFINITY;
  float2 corners[4];
  UNROLL for (int i = 0; i < 4; ++i) {
    corners[i] = OffsetAt(&anchor, i & 1 ? last.x : first.x, i & 2 ? last.y : first.y);
    low = fmin(low, corners[i]);
    high = fmax(high, corners[i]);
  }
  const float kRoundingMargin = 0.01f;
  const int reach = INTERPOLATION == CUBIC ? 1 : 0;
  const int2 first_tap = anchor.origin + convert_int2(floor(low - kRoundingMargin)) - reach;
  const int2 last_tap = anchor.origin + convert_int2(floor(high + kRoundingMargin)) + (1 + reach);
  survey->only_border = IsOnlyBorder(&survey->source, first_tap, last_tap);
  if (BOX_WORDS == 0 || survey->only_border) return;
  PlaceBox(&survey->box, &survey->source, first_tap, last_tap,
           fabs(anchor.per_x.x) >= fabs(anchor.per_x.y));
  NarrowBox(&survey->box, anchor.origin, corners, 1 + reach + 2 * kRoundingMargin);
  survey->origin_in_box = OriginInBox(&survey->box, anchor.origin);
}

INLINE void WarpFromBox(const Survey* survey, local const uint4* words) {
  const Tile* const tile = &survey->tile;
  if (COLUMN < tile->first.x || COLUMN >= tile->end.x) return;
  const int top = (tile->first.y & -BAND_ROWS) + FIRST_ROW;
  const float dx = COLUMN - CENTRE.x;
  float dy = top - CENTRE.y;
  global uchar* at = OutputAt(tile, top, 0);
  const long step = ROW_STEP * tile->store->window.row_stride;
  const long channel_stride = tile->store->window.channel_stride;
  NO_UNROLL for (int row = top; row < tile->end.y;) {
    float4 pixels[AT_ONCE];
    UNROLL for (int i = 0; i < AT_ONCE; ++i, dy += ROW_STEP) {
      const float2 offset = OffsetAt(&survey->anchor, dx, dy);
      pixels[i] = SampleBox(&survey->box, words, survey->origin_in_box, offset);
    }
    UNROLL for (int i = 0; i < AT_ONCE; ++i, row += ROW_STEP, at += step) {
      uint bits[4] = {0};
      FinishPixel(tile, row, 0, pixels[i], bits);
      if (STAGED_STORE || (row >= tile->first.y && row < tile->end.y)) {
        PutBits(tile, row, at, channel_stride, bits);
      }
    }
  }
}

INLINE void FillWithBorder(const Tile* tile, const Source* source) {
  FOR_EACH_CHANNEL (*tile, channel) {
    const float4 value = SampleBorder(source, channel);
    FOR_EACH_PIXEL (*tile, row) Put(tile, row, channel, value);
  }
}

INLINE void WarpFromImage(const Survey* survey) {
  const Tile* const tile = &survey->tile;
  const Source* const source = &survey->source;
  FOR_EACH_PIXEL (*tile, row) {
    int2 origin = survey->anchor.origin;
    float2 offset = OffsetAt(&survey->anchor, COLUMN - CENTRE.x, row - CENTRE.y);
    bool finite = true;
    if (!survey->anchored) {
      const Anchor own = AnchorAt(survey->matrix, tile->corner + (int2)(COLUMN, row));
      origin = own.origin;
      offset = own.base / own.w.x;
      finite = isfinite(offset.x) && isfinite(offset.y);
      offset = fmin(fmax(offset, -1000.0f), 1000.0f);
    }
    const Point point = PointAt(origin, offset);
    FOR_EACH_CHANNEL (*tile, channel) {
      Put(tile, row, channel,
          finite ? Sample(source, point, channel) : SampleBorder(source, channel));
    }
  }
}

KERNEL(warp) {
  local Survey surveys[MOST_TILES];
  local uint4 staged_pixels[STAGED_CHUNKS];
  local uint4 box_words[BOX_WORDS > 0 ? BOX_WORDS / 4 : 1];
  FIND_ROW(WarpParams);
  const uint first = group * params->tiles_per_group;
  const int count = MOST_TILES == 1 ? 1 : min(params->tiles - first, params->tiles_per_group);
  if (ITEM < count) {
    Survey survey;
    survey.tile = FindTile(&params->store, first + ITEM, OPERAND(0), PROGRAM, staged_pixels);
    survey.source =
        SourceOf(OPERAND(1), survey.tile.image, &params->source, params->border, CONSTANT(3));
    survey.matrix =
        (global const Pair*)OPERAND(2) + 9 * (long)survey.tile.image * params->matrix_stride;
    CompleteSurvey(&survey);
    surveys[ITEM] = survey;
  }
  barrier(CLK_LOCAL_MEM_FENCE);

  NO_UNROLL for (int i = 0; i < count; ++i) {
    // Each phase reads the survey afresh, so that no phase's registers are held through another.
    Survey survey = surveys[i];
    if (BOX_WORDS > 0 && survey.box.rows > 0) FillBox(&survey.source, &survey.box, box_words);
    barrier(CLK_LOCAL_MEM_FENCE);
    survey = surveys[i];
    survey.tile.staged = (local uchar*)(staged_pixels + 1);
    survey.tile.program = PROGRAM;
    if (BOX_WORDS > 0 && survey.box.rows > 0) {
      WarpFromBox(&survey, box_words);
    } else if (survey.only_border) {
      FillWithBorder(&survey.tile, &survey.source);
    } else {
      WarpFromImage(&survey);
    }
    if (!STAGED_STORE) barrier(CLK_LOCAL_MEM_FENCE);
    Flush(&survey.tile);
  }
}

#endif
