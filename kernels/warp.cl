// Affine and perspective warps.
//
// A float cannot place a pixel accurately in an 8K image, so each tile's centre is mapped with
// pairs of floats, and its pixels as small offsets from there. Tiles lie on a grid fixed to the
// whole output, so cropping a warp does not change its pixels.
//
// Operands: those of lib/image.h, then the images, the matrices and the border value.
// Options: those of lib/sample.h; PERSPECTIVE; BOX_WORDS, which is not 0 for LINEAR on contiguous
// 8-bit pixels: the source box of a tile that fits is then copied to local memory; PTX.
#include "kernels/lib/params.h"

enum { kWarpTileHeight = 32 };

typedef struct {
  ImageStore store;
  ImageLayout source;
  int border;
  // In matrices: 0 or 1. Each is nine pairs of floats, taking the output to the source.
  int matrix_stride;
} WarpParams;

#ifdef __OPENCL_VERSION__
#include "kernels/lib/float_pair.h"
#include "kernels/lib/sample.h"

#define CENTRE ((int2)(kTileWidth / 2, TILE_HEIGHT / 2))
// How far from its origin a float offset is still accurate enough for the type.
#define REACH (SIZE_OF(SRC) == 1 ? 1024.0f : 80.0f)

// The map near one output pixel. That pixel plus (dx, dy) reads the source at
// origin + (base + per_x dx + per_y dy) / (w.x + w.y dx + w.z dy).
typedef struct {
  int2 origin;
  float2 base;
  float2 per_x;
  float2 per_y;
  float4 w;
} Anchor;

// What one work-item works out for its whole tile.
typedef struct {
  Anchor anchor;
  // Whether the anchor serves every pixel; if not, as near a horizon, each is its own anchor.
  int anchored;
  // The source box in local memory: rows of quads of pixels, a word each. No rows if it did not
  // fit.
  int2 box;
  int quads;
  int rows;
  int pitch;
  float quads_reciprocal;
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

INLINE float2 OffsetAt(const Anchor* anchor, float dx, float dy) {
  const float2 offset =
      fma(anchor->per_y, (float2)dy, fma(anchor->per_x, (float2)dx, anchor->base));
  if (!PERSPECTIVE) return offset;
  const float w = fma(anchor->w.z, dy, fma(anchor->w.y, dx, anchor->w.x));
  const float rough = native_recip(w);
  return offset * fma(fma(-w, rough, 1.0f), rough, rough);
}

INLINE Survey SurveyTile(global const Pair* matrix, int2 corner) {
  Survey survey;
  const Anchor anchor = survey.anchor = AnchorAt(matrix, corner + CENTRE);
  float2 low = INFINITY;
  float2 high = -INFINITY;
  // While w keeps well away from 0, the tile's image is convex and its corners bound it.
  survey.anchored =
      fabs(anchor.w.y) * CENTRE.x + fabs(anchor.w.z) * CENTRE.y < 0.5f * fabs(anchor.w.x);
  UNROLL for (int i = 0; i < 4; ++i) {
    const float2 offset =
        OffsetAt(&anchor, i & 1 ? CENTRE.x - 1 : -CENTRE.x, i & 2 ? CENTRE.y - 1 : -CENTRE.y);
    survey.anchored &= fabs(offset.x) <= REACH && fabs(offset.y) <= REACH;
    low = fmin(low, offset);
    high = fmax(high, offset);
  }
  survey.box = 0;
  survey.quads = survey.rows = survey.pitch = 0;
  survey.quads_reciprocal = 0;
  if (BOX_WORDS > 0 && survey.anchored) {
    const float kRoundingMargin = 0.01f;
    const int2 first = convert_int2(floor(low - kRoundingMargin));
    const int2 size = convert_int2(floor(high + kRoundingMargin)) + 2 - first;
    survey.box = anchor.origin + first;
    survey.quads = (size.x + 3) / 4;
    survey.quads_reciprocal = native_recip((float)survey.quads);
    // Neighbours that move mostly along a source row hit different banks if rows are whole turns of
    // the banks apart; those that move mostly down need rows that are not.
    survey.pitch = (size.x + 31) & ~31;
    if (fabs(anchor.per_x.x) < fabs(anchor.per_x.y) || survey.pitch * size.y > BOX_WORDS) {
      survey.pitch = 4 * (survey.quads | 1);
    }
    if (survey.pitch * size.y <= BOX_WORDS) survey.rows = size.y;
  }
  return survey;
}

#if BOX_WORDS > 0

// INT8 is kept in the box as UINT8, 128 higher.
#define SIGN_FLIP (SRC == INT8 ? 0x80808080 : 0)
#define BOX_LOADS 4

// Four pixels of LANES bytes to a word each; a word's other bytes are junk.
INLINE uint4 SpreadQuad(uint4 words) {
  if (LANES == 1) return (uint4)words.x >> (uint4)(0, 8, 16, 24);
  if (LANES == 2) return words.xxyy >> (uint4)(0, 16, 0, 16);
  if (LANES == 4) return words;
  return (uint4)(words.x, Funnel(words.x, words.y, 24), Funnel(words.y, words.z, 16), words.z >> 8);
}

INLINE uint PixelWord(global const uchar* pixel) {
  uint word = 0;
  UNROLL for (int i = 0; i < LANES; ++i) word |= (uint)pixel[i] << 8 * i;
  return word;
}

INLINE uint4 QuadNearEdge(const Source* source, int2 at, uint border_word) {
  const int y = Fold(at.y, source->layout.height, source->border);
  const bool beside = at.x <= -4 || at.x >= source->layout.width;
  if (y < 0 || (beside && source->border == kBorderConstant)) return border_word;
  global const uchar* const row = source->pixels + y * source->layout.row_stride;
  if (at.x >= 0 && at.x <= source->layout.width - 4) {
    return SpreadQuad(LoadUnaligned(row + (long)at.x * LANES, LANES));
  }
  uint4 quad = 0;
  NO_UNROLL for (int i = 0; i < 4; ++i) {
    const int x = Fold(at.x + i, source->layout.width, source->border);
    quad = (uint4)(quad.yzw, x < 0 ? border_word : PixelWord(row + (long)x * LANES));
  }
  return quad;
}

// The quad and the row of the box's `index`th quad.
INLINE int2 QuadAt(const Survey* survey, int index) {
  const int row =
      as_int(fma((float)index + 0.5f, survey->quads_reciprocal, -0.5f) + ROUNDER) - as_int(ROUNDER);
  return (int2)(index - row * survey->quads, row);
}

// Borders are applied here, so that sampling the box needs no checks.
INLINE void FillBox(const Source* source, const Survey* survey, local uint4* box) {
  const int count = survey->quads * survey->rows;
  const int pitch = survey->pitch / 4;
  const int2 corner = survey->box;
  if (corner.x >= 0 && corner.y >= 0 && corner.x <= source->layout.width - 4 * survey->quads &&
      corner.y <= source->layout.height - survey->rows) {
    global const uchar* const first =
        source->pixels + (corner.y * source->layout.row_stride + (long)corner.x * LANES);
    NO_UNROLL for (int start = ITEM; start < count; start += BOX_LOADS * GROUP) {
      uint4 words[BOX_LOADS];
      int to[BOX_LOADS];
      UNROLL for (int i = 0; i < BOX_LOADS; ++i) {
        // Loading the last quad again is cheaper than a branch between the loads.
        const int2 at = QuadAt(survey, min(start + i * GROUP, count - 1));
        words[i] =
            LoadUnaligned(first + (at.y * source->layout.row_stride + at.x * 4 * LANES), LANES);
        to[i] = at.y * pitch + at.x;
      }
      UNROLL for (int i = 0; i < BOX_LOADS; ++i) {
        if (start + i * GROUP < count) box[to[i]] = SpreadQuad(words[i]) ^ SIGN_FLIP;
      }
    }
  } else {
    const uint border_word = PixelWord(source->border_value);
    NO_UNROLL for (int index = ITEM; index < count; index += GROUP) {
      const int2 at = QuadAt(survey, index);
      box[at.y * pitch + at.x] =
          QuadNearEdge(source, corner + (int2)(4 * at.x, at.y), border_word) ^ SIGN_FLIP;
    }
  }
}

// Each byte plus 2^23, as floats: no conversion needed, and differences are exact.
INLINE float4 BiasedBytes(uint word) {
#if PTX
  uint4 bits;
  asm("prmt.b32 %0, %1, 0x4B000000, 0x7440;" : "=r"(bits.x) : "r"(word));
  asm("prmt.b32 %0, %1, 0x4B000000, 0x7441;" : "=r"(bits.y) : "r"(word));
  asm("prmt.b32 %0, %1, 0x4B000000, 0x7442;" : "=r"(bits.z) : "r"(word));
  asm("prmt.b32 %0, %1, 0x4B000000, 0x7443;" : "=r"(bits.w) : "r"(word));
  return as_float4(bits);
#else
  return as_float4(((uint4)word >> (uint4)(0, 8, 16, 24) & 255) | 0x4B000000);
#endif
}

// The same bits as Lerp() of the two pixels.
INLINE float4 LerpPair(local const uint* pair, float fraction) {
  const float4 left = BiasedBytes(pair[0]);
  return fma((float4)fraction, BiasedBytes(pair[1]) - left, left - (0x1p23f - LowestOf(SRC)));
}

INLINE void WarpFromBox(const Tile* tile, const Survey* survey, local const uint* box) {
  const int2 origin = survey->anchor.origin - survey->box;
  const float dx = COLUMN - CENTRE.x;
  const float first_dy = FIRST_ROW - CENTRE.y;
#if STEPS
  NO_UNROLL
#else
  _Pragma("unroll 8")
#endif
  for (int i = 0; i < TILE_HEIGHT / ROW_STEP; ++i) {
    const Point point = PointAt(origin, OffsetAt(&survey->anchor, dx, first_dy + i * ROW_STEP));
    local const uint* const taps = box + (point.whole.y * survey->pitch + point.whole.x);
    Put(tile, FIRST_ROW + i * ROW_STEP, 0,
        Lerp(LerpPair(taps, point.fraction.x), LerpPair(taps + survey->pitch, point.fraction.x),
             point.fraction.y));
  }
}

#endif

INLINE void WarpFromImage(const Tile* tile, const Survey* survey, const Source* source,
                          global const Pair* matrix) {
  FOR_EACH_PIXEL (*tile, row) {
    int2 origin = survey->anchor.origin;
    float2 offset = OffsetAt(&survey->anchor, COLUMN - CENTRE.x, row - CENTRE.y);
    bool finite = true;
    if (!survey->anchored) {
      const Anchor own = AnchorAt(matrix, tile->corner + (int2)(COLUMN, row));
      origin = own.origin;
      offset = own.base / own.w.x;
      finite = isfinite(offset.x) && isfinite(offset.y);
      offset = fmin(fmax(offset, -1024.0f), 1024.0f);
    }
    const Point point = PointAt(origin, offset);
    FOR_EACH_CHANNEL (*tile, channel) {
      Put(tile, row, channel,
          finite ? Sample(source, point, channel) : BorderValue(source, channel));
    }
  }
}

KERNEL(warp) {
  local Survey shared_survey;
  FIND_ROW(WarpParams);
  DECLARE_TILE(tile, &params->store);
  global const Pair* const matrix =
      (global const Pair*)OPERAND(3) + 9 * (long)tile.image * params->matrix_stride;
  const Source source =
      SourceOf(OPERAND(2), tile.image, &params->source, params->border, CONSTANT(4));
  if (ITEM == 0) shared_survey = SurveyTile(matrix, tile.corner);
  barrier(CLK_LOCAL_MEM_FENCE);
  const Survey survey = shared_survey;

#if BOX_WORDS > 0
  local uint4 box[BOX_WORDS / 4];
  FillBox(&source, &survey, box);
  barrier(CLK_LOCAL_MEM_FENCE);
  if (survey.rows > 0) WarpFromBox(&tile, &survey, (local const uint*)box);
#endif
  if (survey.rows == 0) WarpFromImage(&tile, &survey, &source, matrix);
  Flush(&tile);
}

#endif
