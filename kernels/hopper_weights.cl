// Packs weights for kernels/hopper_conv.cl. A work-group takes one chunk of the depth, at every tap
// and column of one group.
//
// With PARTS, each input channel's weights are divided by a power of 2 near their largest, and its
// pixels are multiplied by that factor. The largest pixels are then those that matter most.
//
// Operands: packed weights, weights. Options: those of lib/hopper_layout.h; TILE, for the points of
// a Winograd form as the groups, or 0.
#include "kernels/lib/hopper_layout.h"

typedef struct {
  ImageLayout weights;  // An image for each output channel.
  Divisor chunks;       // Of one group.
  Divisor channels;
  long factors_at;  // In bytes.
  int columns;
  int panels;
} HopperWeightsParams;

#ifdef __OPENCL_VERSION__
#if TILE
#define LANES 1
#include "kernels/lib/winograd.h"
#endif

// `place` counts the taps of one column after another.
INLINE float WeightAt(global const HopperWeightsParams* params, global const uchar* weights,
                      uint group, long place, uint depth) {
  const ImageLayout layout = params->weights;
  const long column = place / TAPS;
  const int tap = place % TAPS;
  const uint channel = TakeDigit(&depth, params->channels);
  if (column >= params->columns || depth >= (FOLDED ? WINDOW : 1)) return 0;
  weights += column * layout.image_stride + channel * layout.channel_stride;
#if TILE
  float points[SPAN * SPAN];
  ReadFilter(weights, layout, true, points);
  return points[group];
#else
  return ReadElement(weights + (long)group * params->columns * layout.image_stride +
                     (FOLDED ? tap : tap / WINDOW) * layout.row_stride +
                     (FOLDED ? depth : tap % WINDOW) * layout.column_stride);
#endif
}

KERNEL(hopper_weights) {
  local uint tops[CHUNK];
  FIND_ROW(HopperWeightsParams);
  global uchar* const packed = OPERAND(0);
  global const uchar* const weights = OPERAND(1);
  const uint chunk = TakeDigit(&group, params->chunks);
  const long blocks = params->chunks.size / CHUNKS;
  const uint element = ITEM % CHUNK;
  const uint depth = chunk / CHUNKS * BLOCK + PlaceInBlock(chunk % CHUNKS, element);
  const long places = (long)params->panels * (kPanel * TAPS);

  float factor = 0;
  if (PARTS) {
    if (ITEM < CHUNK) tops[ITEM] = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    uint top = 0;
    for (long place = ITEM / CHUNK; place < places; place += GROUP / CHUNK) {
      top = max(top, Magnitude(WeightAt(params, weights, group, place, depth)));
    }
    atomic_max(&tops[element], top);
    barrier(CLK_LOCAL_MEM_FENCE);
    top = tops[element];
    if (top > Magnitude(0)) factor = as_float((max(top >> 24, 2U) - 1) << 23);
    global float* const factors = (global float*)(packed + params->factors_at);
    if (ITEM < CHUNK) factors[group * blocks * BLOCK + depth] = factor;
  }

  for (long place = ITEM / CHUNK; place < places; place += GROUP / CHUNK) {
    float value = WeightAt(params, weights, group, place, depth);
    if (factor > 0) value = value / factor * (1 << TOP_EXPONENT);
    const long column = place / TAPS;
    const int tap = place % TAPS;
    const long block = ((long)group * params->panels + column / kPanel) * blocks + chunk / CHUNKS;
    // The two rows of a product that a lane has are then neighbouring columns.
    const int eight = column % kPanel / 16 * 2 + column % 2;
    const long at = (block * TAPS + tap) / STAGE_TAPS * WEIGHT_STAGE + eight * EIGHT_COLUMNS +
                    (tap % STAGE_TAPS * STORED_PARTS * CHUNKS + chunk % CHUNKS) * 8 +
                    column % 16 / 2;
    global half* const to = (global half*)packed + at * CHUNK + element;
    vstore_half_rte(value, 0, to);
    if (PARTS == 2) vstore_half_rte(value - RoundTo(FLOAT16, value), BLOCK * 8, to);
  }
}

#endif
