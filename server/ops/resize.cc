#include <algorithm>
#include <cmath>

#include "server/ops/operators.h"
#include "server/ops/resample.h"
#include "server/plan/motion.h"

namespace pixmill {
namespace {

struct Geometry {
  int64_t width = 0;
  int64_t height = 0;
  AxisScale columns;
  AxisScale rows;
};

// a * b / c exactly, rounded half to even, and at least 1.
int64_t Scaled(int64_t a, int64_t b, int64_t c) {
  const int64_t quotient = a * b / c;
  const int64_t twice_rest = 2 * (a * b % c);
  const bool up = twice_rest > c || (twice_rest == c && quotient % 2 == 1);
  return std::max<int64_t>(quotient + (up ? 1 : 0), 1);
}

// The output's width and height.
StatusOr<Geometry> SizeFor(const v1::Resize& resize, const ImageShape& image, const Tensor* sizes) {
  int64_t width = resize.width();
  int64_t height = resize.height();
  const int64_t shorter = resize.shorter_side();
  if (sizes != nullptr) {
    if (width != 0 || height != 0 || shorter != 0) {
      return BadRequest("width, height and shorter_side cannot be set together with a size input");
    }
    ASSIGN_OR_RETURN(const std::vector<int64_t> given, ReadSizes(*sizes, 2, "[height, width]"));
    height = given[0];
    width = given[1];
  }
  if (width < 0 || height < 0 || shorter < 0) {
    return BadRequest("width ", width, ", height ", height, " and shorter_side ", shorter,
                      " cannot be negative");
  }
  const bool fitted = resize.fit() == v1::Resize::CONTAIN || resize.fit() == v1::Resize::COVER;
  if (fitted && (width == 0 || height == 0)) return BadRequest("fit needs both width and height");
  if (shorter > 0) {
    if (width != 0 || height != 0)
      return BadRequest("shorter_side is in place of width and height");
    const int64_t shortest = std::min(image.width, image.height);
    return Geometry{shorter * image.width / shortest, shorter * image.height / shortest};
  }
  if (width == 0 && height == 0) return BadRequest("width, height or shorter_side is required");
  if (width == 0) width = Scaled(image.width, height, image.height);
  if (height == 0) height = Scaled(image.height, width, image.width);
  return Geometry{width, height};
}

StatusOr<Geometry> GeometryOf(const v1::Resize& resize, const ImageShape& image,
                              const Tensor* sizes) {
  ASSIGN_OR_RETURN(Geometry geometry, SizeFor(resize, image, sizes));
  auto& [width, height, columns, rows] = geometry;
  RETURN_IF_ERROR(CheckSides(width, height));
  columns = {image.width, width};
  rows = {image.height, height};
  if (resize.fit() == v1::Resize::CONTAIN || resize.fit() == v1::Resize::COVER) {
    const bool width_is_tighter = width * image.height < height * image.width;
    if (width_is_tighter == (resize.fit() == v1::Resize::CONTAIN)) {
      rows.scaled = Scaled(image.height, width, image.width);
    } else {
      columns.scaled = Scaled(image.width, height, image.height);
    }
    RETURN_IF_ERROR(CheckSides(columns.scaled, rows.scaled));
    // Division rounds towards 0, which leaves the odd pixel right or below either way.
    columns.offset = (width - columns.scaled) / 2;
    rows.offset = (height - rows.scaled) / 2;
  }
  return geometry;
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
  RETURN_IF_ERROR(CheckEnum("fit", resize.fit()));
  RETURN_IF_ERROR(CheckPerChannel("fill", resize.fill_size(), image.channels));
  ASSIGN_OR_RETURN(const Geometry geometry, GeometryOf(resize, image, SizesInput(inputs)));
  return WithSize(inputs[0].desc, geometry.width, geometry.height);
}

StatusOr<Value> Lower(const v1::Step& step, std::span<Value> inputs, const TensorDesc& output,
                      PlanBuilder& builder) {
  const v1::Resize& resize = step.resize();
  const ImageShape image(inputs[0].desc().shape);
  ASSIGN_OR_RETURN(const Geometry geometry, GeometryOf(resize, image, SizesInput(inputs)));
  builder.AddPlacement(PlacementOf(geometry));
  Resampling resampling{resize.filter(), geometry.columns, geometry.rows};
  RETURN_IF_ERROR(ReserveTables(builder, resampling, geometry.width, geometry.height));
  ASSIGN_OR_RETURN(resampling.fill, StoredPixel(builder, resize.fill(), output));
  return ImageValue(output, [resampling, source = inputs[0].Strided(builder)](
                                PlanBuilder& builder, const Store& store) mutable {
    RecordResampling(builder, resampling, std::move(source), store);
  });
}

Motion MotionOf(const v1::Step& step, std::span<const Argument> inputs,
                const TensorDesc& /*output*/) {
  const Geometry geometry =
      *GeometryOf(step.resize(), ImageShape(inputs[0].desc.shape), SizesInput(inputs));
  v1::Step replay;
  v1::Resize& resize = *replay.mutable_resize();
  resize.set_filter(step.resize().filter());
  resize.set_fit(step.resize().fit());
  resize.set_width(static_cast<int32_t>(geometry.width));
  resize.set_height(static_cast<int32_t>(geometry.height));
  const Placement at = PlacementOf(geometry);
  return MovingImage(inputs[0].desc, Scaling(at.scale_x, at.scale_y, at.offset_x, at.offset_y),
                     std::move(replay));
}

}  // namespace

Operator ResizeOperator() {
  return {.reads = Operator::Reads::kSizes, .infer = Infer, .lower = Lower, .motion = MotionOf};
}

}  // namespace pixmill
