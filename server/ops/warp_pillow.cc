#include "server/ops/warp_pillow.h"

#include "kernels/warp_pillow.cl"

namespace pixmill {

void RecordPillowWarp(PlanBuilder& builder, const Store& store, const v1::Sampling& sampling,
                      const View& source, const Operand& matrices, bool one_each, bool perspective,
                      const Operand& border_value) {
  const int side = sampling.interpolation() == v1::Sampling::CUBIC_PILLOW ? 4 : 2;
  ImageTarget target(store, source.dtype, builder.traits().Tuned("warp_pillow.tile_height"));
  // Placing a pixel in pairs of floats costs about as much as a dozen taps.
  target.set_taps(side * side + 12, source.dtype);
  target.Record(
      builder, "warp_pillow", kImageGroup,
      {{"SRC", source.dtype}, {"SIDE", side}, {"PERSPECTIVE", perspective}},
      {Read(source), matrices, border_value},
      WarpPillowParams{target.params(), LayoutOf(source), BorderOf(sampling), one_each ? 1 : 0});
}

}  // namespace pixmill
