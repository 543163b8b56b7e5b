#include "server/ops/image.h"

#include <algorithm>

#include "server/base/checked.h"
#include "server/base/stored_value.h"
#include "server/ops/pixel_reader.h"
#include "server/plan/axes.h"
#include "server/plan/element_work.h"

namespace pixmill {
namespace {

Producer PixelReader(const View& source) {
  return ImageProducer(source.shape, [source](PlanBuilder& builder, const Store& store) {
    RecordPixelReading(builder, source, {}, store);
  });
}

}  // namespace

ImageShape::ImageShape(const Shape& shape) {
  if (shape.size() == 4) {
    images = shape[0];
    row_axis = 1;
    column_axis = 2;
  }
  height = shape[row_axis];
  width = shape[column_axis];
  if (shape.size() > 2) {
    channel_axis = column_axis + 1;
    channels = shape[channel_axis];
  }
}

Status CheckImage(const TensorDesc& desc) {
  if (desc.rank() < 2 || desc.rank() > 4) {
    return BadRequest("inputs: an image's shape is [H,W], [H,W,C] or [N,H,W,C], not ",
                      ToString(desc.shape),
                      desc.rank() == 1 ? "; an image file needs a decode step first" : "");
  }
  const ImageShape image(desc.shape);
  if (image.height == 0 || image.width == 0 || image.channels == 0) {
    return BadRequest("inputs: an image's H, W and C cannot be 0, but its shape is ",
                      ToString(desc.shape));
  }
  return OkStatus();
}

Status CheckSides(int64_t width, int64_t height) {
  if (width <= kLongestSide && height <= kLongestSide) return OkStatus();
  return OverLimit("width ", width, " and height ", height, ": whatever max-tensor-bytes is, ",
                   "a side can be at most ", kLongestSide);
}

Status CheckComputedImage(const TensorDesc& desc) {
  RETURN_IF_ERROR(CheckImage(desc));
  RETURN_IF_ERROR(CheckComputable(desc.dtype));
  const ImageShape image(desc.shape);
  return CheckSides(image.width, image.height);
}

TensorDesc WithSize(TensorDesc image, int64_t width, int64_t height) {
  const ImageShape axes(image.shape);
  image.shape[axes.row_axis] = height;
  image.shape[axes.column_axis] = width;
  return image;
}

Status CheckSampling(const v1::Sampling& sampling, int64_t channels) {
  RETURN_IF_ERROR(CheckEnum("sampling.interpolation", sampling.interpolation()));
  RETURN_IF_ERROR(CheckEnum("sampling.border", sampling.border()));
  return CheckPerChannel("sampling.border_value", sampling.border_value_size(), channels);
}

int InterpolationOf(const v1::Sampling& sampling) {
  return sampling.interpolation() != 0 ? sampling.interpolation() : v1::Sampling::LINEAR;
}

int TapsOf(const v1::Sampling& sampling) {
  const int interpolation = InterpolationOf(sampling);
  return interpolation == v1::Sampling::NEAREST  ? 1
         : interpolation == v1::Sampling::LINEAR ? 4
                                                 : 16;
}

int BorderOf(const v1::Sampling& sampling) {
  return sampling.border() != 0 ? sampling.border() : v1::Sampling::CONSTANT;
}

StatusOr<std::vector<uint8_t>> StoredPixel(PlanBuilder& builder, const Doubles& values,
                                           const TensorDesc& image) {
  const int64_t channels = ImageShape(image.shape).channels;
  const int size = SizeOf(image.dtype);
  RETURN_IF_ERROR(builder.ReserveConstants(channels * size));
  std::vector<uint8_t> pixel(channels * size);
  StoreElement(image.dtype, image.quantization.value_or(Quantization{}).zero_point, pixel.data());
  for (int c = 0; c < values.size(); ++c)
    StoreElement(image.dtype, values[c], &pixel[size_t{1} * c * size]);
  for (size_t i = size; values.size() <= 1 && i < pixel.size(); ++i) pixel[i] = pixel[i - size];
  return pixel;
}

ImageLayout LayoutOf(const View& image) {
  const ImageShape axes(image.shape);
  const int size = SizeOf(image.dtype);
  return {
      .image_stride = axes.images > 1 ? image.strides[0] * size : 0,
      .row_stride = image.strides[axes.row_axis] * size,
      .column_stride = (axes.width > 1 ? image.strides[axes.column_axis] : axes.channels) * size,
      .channel_stride = axes.channels > 1 ? image.strides[axes.channel_axis] * size : size,
      .width = static_cast<int>(axes.width),
      .height = static_cast<int>(axes.height),
  };
}

bool HasPackedRows(const View& image) {
  const ImageLayout layout = LayoutOf(image);
  const int size = SizeOf(image.dtype);
  return layout.channel_stride == size &&
         layout.column_stride == ImageShape(image.shape).channels * size;
}

bool FitsSourceBox(const View& image) {
  return SizeOf(image.dtype) == 1 && ImageShape(image.shape).channels <= 4 && HasPackedRows(image);
}

DataType BitExactType(DataType dtype) {
  if (dtype == DataType::kInt32) return DataType::kFloat32;
  if (dtype == DataType::kBool) return DataType::kUint8;
  return SizeOf(dtype) == 2 ? DataType::kUint16 : dtype;
}

Option BytesInPtx(const DeviceTraits& traits) {
  // Not all of generation 7 can saturate and pack bytes.
  return {"PTX", traits.Tuned("ptx") != 0 && traits.nvidia_generation >= 8};
}

ImageTarget::ImageTarget(const Store& store, DataType own, int tile_height, Grid grid)
    : store_(&store), own_(own), stored_(store.to.dtype), tile_height_(tile_height) {
  const ImageShape window(store.to.shape);
  params_.window = LayoutOf(store.to);
  params_.channels = window.channels;
  params_.x = static_cast<int>(store.start[window.column_axis]);
  params_.y = static_cast<int>(store.start[window.row_axis]);
  if (grid == Grid::kFromWholeOutput) {
    params_.skip_x = params_.x % kTileWidth;
    params_.skip_y = params_.y % tile_height;
  }
  params_.tiles_across = DivisorOf(CeilDiv(params_.skip_x + window.width, kTileWidth));
  params_.tiles_down = DivisorOf(CeilDiv(params_.skip_y + window.height, tile_height));
  tiles_ = SaturatingMultiply(window.images, params_.tiles_across.size * params_.tiles_down.size);
}

DataType ImageTarget::PassBitsThrough() {
  if (store_->program.empty() && own_ == stored_) own_ = stored_ = BitExactType(own_);
  return own_;
}

int64_t ImageTarget::Groups() const {
  // Kernels number tiles as they do work-groups, so the planner must refuse too many of either.
  return tiles_ > INT32_MAX ? tiles_ : CeilDiv(tiles_, tiles_per_group_);
}

int64_t ImageTarget::GroupWork(const DeviceTraits& traits) const {
  // Every work-item finds its tile and meets the barriers, even if it has no pixel.
  constexpr int64_t kEmptyTile = 8192;
  // It also takes a turn for each of many channels.
  constexpr int64_t kEmptyChannel = 2048;
  constexpr int kPlacingAndStoring = 4;
  // Up to four channels cost as much as four, and more are each a pixel of their own.
  const int64_t lanes = params_.channels > 4 ? SaturatingMultiply(params_.channels, 4) : 4;
  const int64_t rows = RoundUp(std::min(params_.window.height, tile_height_), rows_at_once_);
  const int64_t columns = std::clamp<int>(params_.window.width, columns_at_once_, kTileWidth);
  // A few pixels take a GPU as long as a row of its lanes.
  const int64_t pixels = std::max<int64_t>(columns * rows, 32);
  const int64_t computing =
      SaturatingMultiply(lanes, taps_ + kPlacingAndStoring + WorkOfSteps(store_->program, traits));
  const int64_t converting =
      SaturatingMultiply(params_.channels, taps_ * WorkOfConversion(tap_type_, traits) +
                                               WorkOfConversion(stored_, traits));
  const int64_t tile = SaturatingMultiply(pixels, SaturatingAdd(computing, converting));
  const int64_t empty = std::max(kEmptyTile, SaturatingMultiply(params_.channels, kEmptyChannel));
  return SaturatingMultiply(tiles_per_group_, std::max(tile, empty));
}

void ImageTarget::AppendOptions(std::vector<Option>& options) const {
  const bool many = params_.channels > 4;
  const int64_t stored_lanes = many ? 1 : params_.channels;
  const int mixed = store_->program.MixedChannels();
  options.insert(options.end(),
                 {{"OWN", own_},
                  {"DST", stored_},
                  {"LANES", mixed > 0 ? mixed : stored_lanes},
                  {"DST_LANES", stored_lanes},
                  {"MANY_CHANNELS", many},
                  {"PACKED", !many && SizeOf(stored_) == 1 && HasPackedRows(store_->to)},
                  {"TILE_HEIGHT", tile_height_}});
}

Producer ImageProducer(const Shape& shape, std::function<void(PlanBuilder&, const Store&)> record) {
  const ImageShape image(shape);
  return {.record = std::move(record),
          .window_axes = 1U << image.row_axis | 1U << image.column_axis,
          .channel_axes = image.channel_axis < 0 ? 0 : 1U << image.channel_axis,
          .lane_axis = image.column_axis,
          .pixel_axis = image.channels <= 4 ? image.channel_axis : -1,
          .reads_tensor = true};
}

Value ImageValue(const TensorDesc& desc, std::function<void(PlanBuilder&, const Store&)> record) {
  return {desc, ImageProducer(desc.shape, std::move(record))};
}

void MixChannels(PlanBuilder& builder, Value& image, PixelProgram steps, const TensorDesc& result) {
  if (const Shape shape = image.desc().shape; shape.size() == 2) {
    image.Reshape(builder, {shape[0], shape[1], 1});
  }
  steps.channel_axis = result.rank() - 1;
  image.ApplyToPixels(builder, steps, result, PixelReader);
}

}  // namespace pixmill
