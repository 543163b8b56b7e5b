// What image operators share: an image's axes, borders, and the host side of kernels/lib/image.h.
#pragma once

#include "server/ops/checks.h"

namespace pixmill {

// Keeps a reflected or periodic index within an int.
inline constexpr int64_t kLongestSide = (int64_t{1} << 30) - 1;

// [H,W], [H,W,C] or [N,H,W,C].
struct ImageShape {
  explicit ImageShape(const Shape& shape);

  int row_axis = 0;
  int column_axis = 1;
  int channel_axis = -1;  // -1 for [H,W].
  int64_t images = 1;
  int64_t height = 0;
  int64_t width = 0;
  int64_t channels = 1;
};

Status CheckImage(const TensorDesc& desc);
// For an image that a kernel computes with or makes: also computable, and no side too long.
Status CheckComputedImage(const TensorDesc& desc);
Status CheckSides(int64_t width, int64_t height);
TensorDesc WithSize(TensorDesc image, int64_t width, int64_t height);

Status CheckSampling(const v1::Sampling& sampling, int64_t channels);
// With the defaults filled in.
int InterpolationOf(const v1::Sampling& sampling);
int TapsOf(const v1::Sampling& sampling);
int BorderOf(const v1::Sampling& sampling);
// A border or fill as the image stores it, one element per channel.
StatusOr<std::vector<uint8_t>> StoredPixel(PlanBuilder& builder, const Doubles& values,
                                           const TensorDesc& image);

ImageLayout LayoutOf(const View& image);
// Whether each row's pixels and their channels are contiguous.
bool HasPackedRows(const View& image);
// Whether kernels/lib/source_box.h can hold its pixels.
bool FitsSourceBox(const View& image);
// The type as which a kernel passes elements through with every bit, a NaN's too, unchanged.
DataType BitExactType(DataType dtype);

// The option PTX of kernels/lib/bytes.h.
Option BytesInPtx(const DeviceTraits& traits);

// The output side of one launch of an image kernel.
class ImageTarget {
 public:
  enum class Grid { kFromWindow, kFromWholeOutput };

  // `own` is the operator's result type, before the store's program.
  ImageTarget(const Store& store, DataType own, int tile_height, Grid grid = Grid::kFromWindow);

  // For a kernel that only picks elements; gives the type to read them as.
  DataType PassBitsThrough();

  const ImageStore& params() const { return params_; }
  int64_t tiles() const { return tiles_; }
  void set_tiles_per_group(int count) { tiles_per_group_ = count; }
  // The most source pixels that one output pixel reads, and the type that it reads them as.
  void set_taps(int64_t count, DataType type) {
    taps_ = count;
    tap_type_ = type;
  }
  // For a kernel that computes this many rows at once, however few of them it stores.
  void set_rows_at_once(int count) { rows_at_once_ = count; }
  // For one that computes every pixel of a tile, even outside the window.
  void set_whole_tiles() {
    rows_at_once_ = tile_height_;
    columns_at_once_ = kTileWidth;
  }

  // `operands` and `options` are the kernel's own, after those of kernels/lib/image.h.
  template <typename Params>
  void Record(PlanBuilder& builder, const char* kernel, int group, std::vector<Option> options,
              std::initializer_list<Operand> operands, const Params& params) const {
    Row row = MakeRow(Groups(), {Write(store_->to)}, params);
    row.operands.insert(row.operands.end(), operands);
    row.group_work = GroupWork(builder.traits());
    AppendOptions(options);
    AddLaunchWithProgram(builder, kernel, group, std::move(options), std::move(row),
                         WithoutLastRounding(store_->program), stored_);
  }

 private:
  int64_t Groups() const;
  int64_t GroupWork(const DeviceTraits& traits) const;
  void AppendOptions(std::vector<Option>& options) const;

  const Store* store_;
  DataType own_;
  DataType stored_;
  int tile_height_;
  ImageStore params_{};
  int64_t tiles_ = 0;
  int tiles_per_group_ = 1;
  int rows_at_once_ = 1;
  int columns_at_once_ = 1;
  int64_t taps_ = 1;
  DataType tap_type_ = DataType::kUint8;
};

// The result of an operator whose kernels store through an ImageTarget.
Producer ImageProducer(const Shape& shape, std::function<void(PlanBuilder&, const Store&)> record);
Value ImageValue(const TensorDesc& desc, std::function<void(PlanBuilder&, const Store&)> record);

// Adds steps that mix an image's channels, of which it has at most four before and after.
void MixChannels(PlanBuilder& builder, Value& image, PixelProgram steps, const TensorDesc& result);

// The usual work-group for an image kernel.
inline constexpr int kImageGroup = 256;

}  // namespace pixmill
