#include "kernels/crop_resize.cl"

#include <algorithm>

#include "kernels/box_taps.cl"
#include "server/base/checked.h"
#include "server/ops/alpha.h"
#include "server/ops/convert.h"
#include "server/ops/operators.h"
#include "server/ops/pass_order.h"
#include "server/plan/motion.h"

namespace pixmill {
namespace {

v1::Resize::Filter FilterOf(const v1::CropResize& step) {
  return step.filter() != 0 ? step.filter() : v1::Resize::LINEAR_ANTIALIAS;
}

// As kernels/box_taps.cl numbers them. Empty for another library's filter.
std::optional<int> TapFilterOf(v1::Resize::Filter filter) {
  switch (filter) {
    case v1::Resize::NEAREST:
    case v1::Resize::NEAREST_PILLOW:
      return kTapNearest;
    case v1::Resize::BOX:
      return kTapBox;
    case v1::Resize::LINEAR_ANTIALIAS:
      return kTapLinear;
    case v1::Resize::CUBIC_ANTIALIAS:
      return kTapCubic;
    case v1::Resize::LANCZOS_ANTIALIAS:
      return kTapLanczos;
    case v1::Resize::HAMMING:
      return kTapHamming;
    default:
      return std::nullopt;
  }
}

StatusOr<TensorDesc> Infer(const v1::Step& step, std::span<const Argument> inputs,
                           const Limits& /*limits*/) {
  const v1::CropResize& fields = step.crop_resize();
  TensorDesc output = inputs[0].desc;
  RETURN_IF_ERROR(CheckComputedImage(output));
  RETURN_IF_ERROR(CheckAlphaType(fields.premultiply_alpha(), output));
  const ImageShape image(output.shape);
  if (image.images != 1) {
    return BadRequest("inputs: the boxes are cut from one image, not from ", ToString(output));
  }
  const TensorDesc& boxes = inputs[1].desc;
  // An empty list has no second axis.
  if (boxes.dtype == DataType::kBool ||
      (boxes.shape != Shape{0} && (boxes.rank() != 2 || boxes.shape[1] != 4))) {
    return BadRequest("inputs: the boxes must be numbers of shape [N,4], not ", ToString(boxes));
  }
  if (fields.width() < 1) return BadRequest("width must be at least 1, not ", fields.width());
  if (fields.height() < 0) return BadRequest("height cannot be negative");
  RETURN_IF_ERROR(CheckSides(fields.width(), fields.height()));
  RETURN_IF_ERROR(CheckEnum("filter", fields.filter()));
  RETURN_IF_ERROR(CheckEnum("pass_order", fields.pass_order()));
  if (!TapFilterOf(FilterOf(fields))) {
    return BadRequest("filter ", v1::Resize::Filter_Name(fields.filter()),
                      " is not Pillow's; take LINEAR_ANTIALIAS, CUBIC_ANTIALIAS, "
                      "LANCZOS_ANTIALIAS, HAMMING, BOX or NEAREST");
  }
  output.shape = {boxes.shape[0], fields.height() > 0 ? fields.height() : fields.width(),
                  fields.width(), image.channels};
  return output;
}

// All is sized for the largest box, which is the whole image.
struct BoxCuts {
  v1::Resize::Filter filter = v1::Resize::NEAREST;
  AxisScale columns;
  AxisScale rows;
  bool down_first = false;
  View image;
  View boxes;

  int64_t MostTaps(const AxisScale& axis) const { return TapTable::MostTaps(filter, axis); }
};

// The tables for columns and for rows.
std::array<View, 2> RecordBoxTaps(PlanBuilder& builder, const BoxCuts& cuts) {
  constexpr int kGroup = 64;
  const int filter = *TapFilterOf(cuts.filter);
  const int64_t work_of_tap = filter >= kTapLanczos ? 512 : 96;
  const int64_t count = cuts.boxes.shape[0];
  std::array<View, 2> tables;
  std::vector<Row> rows;
  for (const int axis : {0, 1}) {
    const AxisScale& scale = axis == 0 ? cuts.columns : cuts.rows;
    const int64_t taps = cuts.MostTaps(scale);
    tables[axis] = builder.NewTensor(DataType::kInt32, {count, kWeightRows + taps, scale.scaled});
    const BoxTapsParams params{scale.scaled,
                               count,
                               axis,
                               static_cast<int>(scale.source),
                               static_cast<int>(taps),
                               filter,
                               filter == kTapNearest ? 0 : DiameterOf(cuts.filter) / 2.0F,
                               cuts.image.dtype == DataType::kUint8 ? 1 : 0};
    rows.push_back(WithGroupWork(kGroup * (taps + 1) * work_of_tap,
                                 MakeRow(CeilDiv(count * scale.scaled, kGroup),
                                         {Write(tables[axis]), Read(cuts.boxes)}, params)));
  }
  builder.AddLaunch(Kernel("box_taps", kGroup, {{"SRC", cuts.boxes.dtype}}), std::move(rows));
  return tables;
}

// For each pixel of a tile that is `tile_side` long in the second pass's direction.
int64_t TapsOfBothPasses(const BoxCuts& cuts, int64_t tile_side) {
  const AxisScale& first = cuts.down_first ? cuts.rows : cuts.columns;
  const AxisScale& second = cuts.down_first ? cuts.columns : cuts.rows;
  const int64_t outputs = std::min(tile_side, second.scaled);
  const int64_t lines = std::min(
      CeilDiv(outputs * second.source, second.scaled) + cuts.MostTaps(second), second.source);
  return CeilDiv(lines * (cuts.MostTaps(first) + 1), outputs) + cuts.MostTaps(second) +
         CeilDiv(lines, tile_side);
}

void RecordCuts(PlanBuilder& builder, const BoxCuts& cuts, const Store& store) {
  // A band of floats any higher would take over half of the least local memory.
  constexpr int kHighestTileOfFloats = 16;
  const auto [columns, rows] = RecordBoxTaps(builder, cuts);
  int tile_height = builder.traits().Tuned("crop_resize.tile_height");
  if (cuts.image.dtype != DataType::kUint8) {
    tile_height = std::min(tile_height, kHighestTileOfFloats);
  }
  ImageTarget target(store, cuts.image.dtype, tile_height);
  target.set_taps(TapsOfBothPasses(cuts, cuts.down_first ? kTileWidth : tile_height),
                  cuts.image.dtype);
  target.Record(
      builder, "crop_resize", kImageGroup,
      {{"DOWN_FIRST", cuts.down_first}, BytesInPtx(builder.traits())},
      {Read(cuts.image), Read(columns), Read(rows)},
      CropResizeParams{target.params(), LayoutOf(cuts.image), static_cast<int>(cuts.columns.scaled),
                       static_cast<int>(cuts.rows.scaled),
                       static_cast<int>(cuts.MostTaps(cuts.columns)),
                       static_cast<int>(cuts.MostTaps(cuts.rows))});
}

StatusOr<Value> Lower(const v1::Step& step, std::span<Value> inputs, const TensorDesc& output,
                      PlanBuilder& builder) {
  const v1::CropResize& fields = step.crop_resize();
  const ImageShape image(inputs[0].desc().shape);
  const ImageShape result(output.shape);
  BoxCuts cuts{FilterOf(fields), {image.width, result.width}, {image.height, result.height}};
  // The order shows only where the first pass is rounded.
  cuts.down_first =
      output.dtype == DataType::kUint8 && IsDownFirst(fields.pass_order(), cuts.columns, cuts.rows);
  const bool weighs = WeighsAlpha(fields.premultiply_alpha(), output) && !IsNearest(cuts.filter);
  if (weighs) Premultiply(builder, inputs[0]);
  cuts.image = inputs[0].Strided(builder);
  Value& boxes = inputs[1];
  if (!IsFloat(boxes.desc().dtype)) boxes = AsFloat32(builder, std::move(boxes));
  cuts.boxes = boxes.Dense(builder);
  Value value = ImageValue(output, [cuts](PlanBuilder& builder, const Store& store) {
    RecordCuts(builder, cuts, store);
  });
  if (weighs) Unpremultiply(builder, value);
  return value;
}

Motion MotionOf(const v1::Step& /*step*/, std::span<const Argument> /*inputs*/,
                const TensorDesc& /*output*/) {
  return Untraceable("takes its boxes from a tensor");
}

}  // namespace

Operator CropResizeOperator() { return {.infer = Infer, .lower = Lower, .motion = MotionOf}; }

}  // namespace pixmill
