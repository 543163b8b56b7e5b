#include "server/ops/alpha.h"
#include "server/ops/operators.h"
#include "server/ops/resample.h"
#include "server/ops/size_rules.h"
#include "server/plan/motion.h"

namespace pixmill {
namespace {

struct Geometry {
  int64_t width = 0;
  int64_t height = 0;
  AxisScale columns;
  AxisScale rows;
};

StatusOr<Geometry> GeometryOf(const v1::Resize& resize, const ImageShape& image,
                              const Tensor* sizes) {
  ASSIGN_OR_RETURN(const ResizedSizes resized,
                   ApplySizeRules(resize, {image.width, image.height}, sizes));
  const auto& [scaled, output] = resized;
  // Division rounds towards 0, which leaves the odd pixel right or below either way.
  return Geometry{output.width,
                  output.height,
                  {image.width, scaled.width, (output.width - scaled.width) / 2},
                  {image.height, scaled.height, (output.height - scaled.height) / 2}};
}

Placement PlacementOf(const Geometry& geometry) {
  const auto& [width, height, columns, rows] = geometry;
  return {
      .input_width = columns.source,
      .input_height = rows.source,
      .scale_x = static_cast<double>(columns.scaled) / static_cast<double>(columns.source),
      .scale_y = static_cast<double>(rows.scaled) / static_cast<double>(rows.source),
      .offset_x = static_cast<double>(columns.offset),
      .offset_y = static_cast<double>(rows.offset),
  };
}

StatusOr<TensorDesc> Infer(const v1::Step& step, std::span<const Argument> inputs,
                           const Limits& /*limits*/) {
  const v1::Resize& resize = step.resize();
  RETURN_IF_ERROR(CheckComputedImage(inputs[0].desc));
  const ImageShape image(inputs[0].desc.shape);
  RETURN_IF_ERROR(CheckEnum("filter", resize.filter()));
  if (resize.filter() == v1::Resize::FILTER_UNSPECIFIED) {
    return BadRequest(
        "filter is required: LINEAR_ANTIALIAS is Pillow's BILINEAR, LINEAR is OpenCV's");
  }
  RETURN_IF_ERROR(CheckEnum("pass_order", resize.pass_order()));
  RETURN_IF_ERROR(CheckPerChannel("fill", resize.fill_size(), image.channels));
  RETURN_IF_ERROR(CheckAlphaType(resize.premultiply_alpha(), inputs[0].desc));
  ASSIGN_OR_RETURN(const Geometry geometry, GeometryOf(resize, image, SizesInput(inputs)));
  return WithSize(inputs[0].desc, geometry.width, geometry.height);
}

Value Resampled(PlanBuilder& builder, const Resampling& resampling, Value image,
                const TensorDesc& output) {
  return ImageValue(output, [resampling, source = image.Strided(builder)](
                                PlanBuilder& builder, const Store& store) mutable {
    RecordResampling(builder, resampling, std::move(source), store);
  });
}

// A letterbox is filled afterwards, since the way back from premultiplied colours would change it.
Value ResampledWithAlpha(PlanBuilder& builder, Resampling resampling, Value image,
                         const TensorDesc& output) {
  AxisScale& columns = resampling.columns;
  AxisScale& rows = resampling.rows;
  const ImageShape canvas(output.shape);
  const bool fills = canvas.width > columns.scaled || canvas.height > rows.scaled;
  Resampling filling{.columns = {columns.scaled, columns.scaled, columns.offset},
                     .rows = {rows.scaled, rows.scaled, rows.offset},
                     .fill = resampling.fill};
  if (fills) columns.offset = rows.offset = 0;
  Premultiply(builder, image);
  Value result = Resampled(builder, resampling, std::move(image),
                           fills ? WithSize(output, columns.scaled, rows.scaled) : output);
  Unpremultiply(builder, result);
  return fills ? Resampled(builder, filling, std::move(result), output) : std::move(result);
}

StatusOr<Value> Lower(const v1::Step& step, std::span<Value> inputs, const TensorDesc& output,
                      PlanBuilder& builder) {
  const v1::Resize& resize = step.resize();
  const ImageShape image(inputs[0].desc().shape);
  ASSIGN_OR_RETURN(const Geometry geometry, GeometryOf(resize, image, SizesInput(inputs)));
  builder.AddPlacement(PlacementOf(geometry));
  Resampling resampling{.filter = resize.filter(),
                        .columns = geometry.columns,
                        .rows = geometry.rows,
                        .pass_order = resize.pass_order()};
  ASSIGN_OR_RETURN(resampling.fill, StoredPixel(builder, resize.fill(), output));
  // As in Pillow, pixels that are only copied keep their colours.
  const bool copies = IsNearest(resize.filter()) || (geometry.columns.scaled == image.width &&
                                                     geometry.rows.scaled == image.height);
  if (!copies && WeighsAlpha(resize.premultiply_alpha(), output)) {
    return ResampledWithAlpha(builder, std::move(resampling), std::move(inputs[0]), output);
  }
  return Resampled(builder, resampling, std::move(inputs[0]), output);
}

Motion MotionOf(const v1::Step& step, std::span<const Argument> inputs,
                const TensorDesc& /*output*/) {
  const Tensor* sizes = SizesInput(inputs);
  const Placement at =
      PlacementOf(*GeometryOf(step.resize(), ImageShape(inputs[0].desc.shape), sizes));
  v1::Step replay;
  v1::Resize& resize = *replay.mutable_resize() = step.resize();
  resize.clear_fill();
  resize.clear_premultiply_alpha();
  if (sizes != nullptr) {
    const std::vector<int64_t> given = *ReadSizes(*sizes, 2, "");
    resize.set_height(static_cast<int32_t>(given[0]));
    resize.set_width(static_cast<int32_t>(given[1]));
  }
  return MovingImage(inputs[0].desc, Scaling(at.scale_x, at.scale_y, at.offset_x, at.offset_y),
                     std::move(replay));
}

}  // namespace

Operator ResizeOperator() {
  return {.reads = Operator::Reads::kSizes, .infer = Infer, .lower = Lower, .motion = MotionOf};
}

}  // namespace pixmill
