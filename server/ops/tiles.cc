// The operators that make several images of one: Tiles, and PanAndScan.
#include <algorithm>

#include "server/base/checked.h"
#include "server/ops/image.h"
#include "server/ops/operators.h"
#include "server/plan/motion.h"

namespace pixmill {

Operator ConcatOperator();
Operator ResizeOperator();

namespace {

constexpr int kMostCrops = 64;

// Of one piece.
template <typename Message>
StatusOr<TensorDesc> PieceOf(const Message& message, const TensorDesc& input) {
  RETURN_IF_ERROR(CheckImage(input));
  if (message.width() < 1 || message.height() < 0) {
    return BadRequest("width must be at least 1 and height at least 0, not ", message.width(),
                      " and ", message.height());
  }
  const int64_t height = message.height() > 0 ? message.height() : message.width();
  return TensorDesc{input.dtype,
                    {1, height, message.width(), ImageShape(input.shape).channels},
                    input.quantization};
}

// One after another.
StatusOr<Value> JoinPieces(std::span<Value> pieces, const TensorDesc& output,
                           PlanBuilder& builder) {
  for (Value& piece : pieces) {
    Shape shape = output.shape;
    shape[0] = 1;
    shape[0] = piece.desc().elements() / ElementCount(shape);
    piece.Reshape(builder, shape);
  }
  if (pieces.size() == 1) return std::move(pieces[0]);
  return ConcatOperator().lower(v1::Step::default_instance(), pieces, output, builder);
}

Motion MotionOfPieces(const v1::Step& /*step*/, std::span<const Argument> /*inputs*/,
                      const TensorDesc& /*output*/) {
  return Untraceable("makes several images of one");
}

StatusOr<TensorDesc> InferTiles(const v1::Step& step, std::span<const Argument> inputs,
                                const Limits& /*limits*/) {
  const v1::Tiles& tiles = step.tiles();
  ASSIGN_OR_RETURN(TensorDesc output, PieceOf(tiles, inputs[0].desc));
  RETURN_IF_ERROR(CheckEnum("place", tiles.place()));
  const ImageShape image(inputs[0].desc.shape);
  const ImageShape tile(output.shape);
  if (image.width % tile.width != 0 || image.height % tile.height != 0) {
    return BadRequest("the image is ", image.width, "x", image.height, ", which tiles of width ",
                      tile.width, " and height ", tile.height, " do not fill; resize or pad it");
  }
  int64_t count = image.images * (image.width / tile.width) * (image.height / tile.height);
  if (inputs.size() > 1) {
    TensorDesc overview = inputs[1].desc;
    if (overview.rank() == 2) overview.shape.push_back(1);
    if (overview.rank() == 3) overview.shape.insert(overview.shape.begin(), 1);
    if (overview != output) {
      return BadRequest("inputs: the overview is ", ToString(inputs[1].desc),
                        ", but must be like one tile, ", ToString(output));
    }
    if (count != 1 || tiles.place() != v1::Tiles::LAST_IF_SEVERAL) ++count;
  }
  output.shape[0] = count;
  return output;
}

StatusOr<Value> LowerTiles(const v1::Step& step, std::span<Value> inputs, const TensorDesc& output,
                           PlanBuilder& builder) {
  if (output.elements() == 0) return Value(output, builder.NewTensor(output.dtype, output.shape));
  View view = inputs[0].Strided(builder);
  const ImageShape image(view.shape);
  const ImageShape tile(output.shape);
  const int64_t down = view.strides[image.row_axis];
  const int64_t across = view.strides[image.column_axis];
  view.strides = {view.strides[0],
                  tile.height * down,
                  tile.width * across,
                  down,
                  across,
                  image.channel_axis < 0 ? 1 : view.strides.back()};
  view.shape = {
      image.images,  image.height / tile.height, image.width / tile.width, tile.height, tile.width,
      image.channels};
  const TensorDesc grid{output.dtype, view.shape, output.quantization};
  inputs[0] = Value(grid, std::move(view));
  if (grid.elements() == output.elements()) return JoinPieces(inputs.first(1), output, builder);
  const v1::Tiles::Place place = step.tiles().place();
  if (place == v1::Tiles::PLACE_UNSPECIFIED || place == v1::Tiles::FIRST) {
    std::swap(inputs[0], inputs[1]);
  }
  return JoinPieces(inputs, output, builder);
}

struct Crops {
  int axis = 0;
  int64_t length = 0;
  int64_t count = 0;
};

StatusOr<Crops> CropsOf(const v1::PanAndScan& scan, const ImageShape& image) {
  const int64_t least = scan.min_crop_size() == 0 ? 256 : scan.min_crop_size();
  const int64_t most = scan.max_crops() == 0 ? 4 : scan.max_crops();
  const double min_ratio = scan.has_min_ratio() ? scan.min_ratio() : 1.2;
  if (least < 0) return BadRequest("min_crop_size must be at least 1, not ", least);
  if (most < 0 || most > kMostCrops) {
    return BadRequest("max_crops must be from 1 to ", kMostCrops, ", not ", most);
  }
  if (!(min_ratio >= 0)) return BadRequest("min_ratio must be at least 0, not ", min_ratio);
  const auto [shorter, longer] = std::minmax(image.width, image.height);
  const int64_t nearest = (2 * longer + shorter) / (2 * shorter);
  const int64_t count = std::min(std::max<int64_t>(std::min(nearest, longer / least), 2), most);
  const int64_t length = CeilDiv(longer, count);
  if (static_cast<double>(longer) / static_cast<double>(shorter) < min_ratio ||
      std::min(length, shorter) < least) {
    return Crops{};
  }
  if ((count - 1) * length >= longer) {
    return BadRequest("the last of ", count, " crops of ", longer, " pixels would be empty; raise ",
                      "min_crop_size");
  }
  return Crops{image.width >= image.height ? image.column_axis : image.row_axis, length, count};
}

v1::Step ResizeOf(const v1::PanAndScan& scan, const ImageShape& piece) {
  v1::Step step;
  v1::Resize& resize = *step.mutable_resize();
  resize.set_filter(scan.filter() == v1::Resize::FILTER_UNSPECIFIED ? v1::Resize::LINEAR_ANTIALIAS
                                                                    : scan.filter());
  resize.set_pass_order(scan.pass_order());
  resize.set_width(static_cast<int32_t>(piece.width));
  resize.set_height(static_cast<int32_t>(piece.height));
  return step;
}

StatusOr<TensorDesc> InferScan(const v1::Step& step, std::span<const Argument> inputs,
                               const Limits& limits) {
  const v1::PanAndScan& scan = step.pan_and_scan();
  ASSIGN_OR_RETURN(TensorDesc output, PieceOf(scan, inputs[0].desc));
  const ImageShape image(inputs[0].desc.shape);
  if (image.images != 1) {
    return BadRequest("inputs: it takes one image, not ", ToString(inputs[0].desc.shape));
  }
  RETURN_IF_ERROR(
      ResizeOperator().infer(ResizeOf(scan, ImageShape(output.shape)), inputs, limits).status());
  ASSIGN_OR_RETURN(const Crops crops, CropsOf(scan, image));
  output.shape[0] += crops.count;
  return output;
}

StatusOr<Value> LowerScan(const v1::Step& step, std::span<Value> inputs, const TensorDesc& output,
                          PlanBuilder& builder) {
  Value& image = inputs[0];
  ASSIGN_OR_RETURN(const Crops crops, CropsOf(step.pan_and_scan(), ImageShape(image.desc().shape)));
  const ImageShape size(output.shape);
  const v1::Step resize = ResizeOf(step.pan_and_scan(), size);
  const TensorDesc resized = WithSize(image.desc(), size.width, size.height);
  const size_t placements = builder.recording().placements.size();
  image.Strided(builder);
  std::vector<Value> pieces;
  for (int64_t crop = -1; crop < crops.count; ++crop) {
    Value part = image;
    if (const int64_t start = crop * crops.length; crop >= 0) {
      part.Slice(builder, crops.axis, start,
                 std::min(crops.length, image.desc().shape[crops.axis] - start));
    }
    ASSIGN_OR_RETURN(Value piece, ResizeOperator().lower(resize, {&part, 1}, resized, builder));
    piece.Strided(builder);
    pieces.push_back(std::move(piece));
  }
  // Only Resize and Crop steps report these.
  builder.recording().placements.resize(placements);
  return JoinPieces(pieces, output, builder);
}

}  // namespace

Operator TilesOperator() {
  return {.infer = InferTiles, .lower = LowerTiles, .motion = MotionOfPieces};
}

Operator PanAndScanOperator() {
  return {.infer = InferScan, .lower = LowerScan, .motion = MotionOfPieces};
}

}  // namespace pixmill
