#include "server/ops/conv_hopper.h"

#include <algorithm>
#include <array>

#include "kernels/hopper_conv.cl"
#include "kernels/hopper_weights.cl"
#include "server/base/checked.h"
#include "server/plan/axes.h"
#include "server/plan/element_work.h"
#include "server/plan/work.h"

namespace pixmill {
namespace {

constexpr int kChunkBytes = 16;
constexpr int kDeepestFold = 32;
constexpr int kWidestFold = 7;
constexpr int kWidestWindow = 5;
constexpr int kFewestRows = 8;
// Of local memory, for 1, 2 or 3 work-groups on a compute unit. Two could have a little more, but
// pixels that pass through registers need the rest as a cache.
constexpr std::array kLocalKib = {226, 97, 75};
// With fewer blocks, the weights cost less than the work-groups that sharing leaves idle.
constexpr int64_t kFewestSharedBlocks = 4;

// The output rows that an image takes up among the others. The padding above an image also serves
// as that below the one before.
int64_t RowsOfImage(const Convolution& conv, int window) {
  const int64_t stride = conv.window.stride_y;
  const int64_t height = conv.output.shape[2];
  const int64_t reach = (height - 1) * stride + window - conv.window.top;
  return std::max(height, CeilDiv(std::max(conv.window.top + conv.input.shape[2], reach), stride));
}

// Whether each output pixel reads only its own, and the pixels of both are evenly spaced.
bool IsLine(const Convolution& conv, int window) {
  const auto even = [&](const View& view) {
    const int64_t row = view.shape[3] * view.strides[3];
    return (view.shape[2] == 1 || view.strides[2] == row) &&
           (view.shape[0] == 1 || view.strides[0] == view.shape[2] * row);
  };
  return window == 1 && conv.input.shape[2] == conv.output.shape[2] &&
         conv.input.shape[3] == conv.output.shape[3] && even(conv.input) && even(conv.output);
}

// Makes one strip of a line of pixels, and gives how many its last row lacks.
int FoldLine(Convolution& conv) {
  const int64_t pixels = conv.output.shape[0] * conv.output.shape[2] * conv.output.shape[3];
  for (View* view : {&conv.input, &conv.output}) {
    view->shape = {1, view->shape[1], CeilDiv(pixels, kStripWidth), kStripWidth};
    view->strides[2] = kStripWidth * view->strides[3];
  }
  return static_cast<int>(RoundUp(pixels, kStripWidth) - pixels);
}

bool FillsHalfOfTiles(const Convolution& conv, int window) {
  const Shape& shape = conv.output.shape;
  return IsLine(conv, window) ||
         2 * shape[2] * shape[3] >= RowsOfImage(conv, window) * RoundUp(shape[3], kStripWidth);
}

// As it lies, and as a dense copy of all the groups would.
bool IsNarrow(const View& view, int64_t groups) {
  int64_t span = 0;
  for (size_t axis = 0; axis < view.shape.size(); ++axis) {
    span += (view.shape[axis] - 1) * std::abs(view.strides[axis]);
  }
  return !IsWide(std::max(span, SaturatingMultiply(ElementCount(view.shape), groups)));
}

NarrowLayout NarrowLayoutOf(const View& view) {
  const auto stride = [&](int axis) { return static_cast<uint>(view.strides[axis]); };
  return {stride(0),
          stride(2),
          stride(3),
          stride(1),
          static_cast<int>(view.shape[3]),
          static_cast<int>(view.shape[2])};
}

bool HasTensorInHand(const Convolution& conv, int64_t run) {
  if (!conv.program.tensor) return false;
  const View& view = conv.program.tensor->view;
  return view.dtype == conv.output.dtype && view.IsDense() && view.offset % run == 0;
}

}  // namespace

std::optional<HopperProduct> HopperProduct::For(const DeviceTraits& traits, const Convolution& conv,
                                                int64_t groups) {
  const Shape& weights = conv.weights.shape;
  const ConvWindow& window = conv.window;
  if (!traits.has_wgmma || !HasTensorCores(traits) || traits.Tuned("conv.wgmma") == 0 ||
      weights[2] != weights[3] || weights[2] > kWidestFold || window.stride_x != window.stride_y ||
      window.dilation_x != 1 || window.dilation_y != 1 || ElementCount(conv.input.shape) == 0 ||
      !IsNarrow(conv.input, groups) || !IsNarrow(conv.output, groups)) {
    return std::nullopt;
  }
  HopperProduct product;
  product.dtype_ = conv.input.dtype;
  product.window_ = static_cast<int>(weights[2]);
  product.folded_ = weights[2] > 1 && weights[1] < 8 && weights[1] * weights[3] <= kDeepestFold;
  if (product.dtype_ == DataType::kFloat32) product.parts_ = conv.reduced ? 1 : 2;
  // Other layers are bound by fetching their pixels, which a tile then reads too few times.
  const bool reuses = product.folded_ ? window.stride_x <= 2
                                      : window.stride_x == 1 && weights[2] <= kWidestWindow &&
                                            (weights[2] > 1 || product.parts_ == 2);
  const bool too_long =
      product.parts_ < 2 && weights[1] * weights[2] * weights[3] > kLongestTensorSum;
  if (!reuses || too_long || !FillsHalfOfTiles(conv, product.window_)) return std::nullopt;

  const int64_t depth = weights[1] * (product.folded_ ? weights[3] : 1);
  product.chunks_ = depth <= 16 ? 2 : weights[2] == 1 && depth > 32 ? 8 : 4;
  product.groups_ = groups;
  product.channels_ = weights[1];
  product.columns_ = weights[0];
  product.panels_ = CeilDiv(weights[0], kPanel);
  product.blocks_ = CeilDiv(depth, product.BlockDepth());
  return product;
}

int64_t HopperProduct::FactorsAt() const {
  return ElementCount(
      {groups_, panels_, blocks_, Taps(), std::max(parts_, 1), chunks_, kPanel, kChunkBytes});
}

std::vector<Option> HopperProduct::LayoutOptions() const {
  return {{"WINDOW", window_}, {"FOLDED", folded_}, {"CHUNKS", chunks_}, {"PARTS", parts_}};
}

View HopperProduct::PackWeights(PlanBuilder& builder, const View& weights, int tile) const {
  constexpr int kGroup = 256;
  const int64_t work_per_weight = tile > 0 ? 256 : 16;
  const HopperWeightsParams params{.weights = PlanesOf(weights),
                                   .chunks = DivisorOf(blocks_ * chunks_),
                                   .channels = DivisorOf(channels_),
                                   .factors_at = FactorsAt(),
                                   .columns = static_cast<int>(columns_),
                                   .panels = static_cast<int>(panels_)};
  static_assert(std::has_unique_object_representations_v<HopperWeightsParams>);
  const int64_t factors = parts_ > 0 ? ElementCount({groups_, blocks_, BlockDepth(), 4}) : 0;
  std::vector<Option> options = LayoutOptions();
  options.insert(options.end(), {{"SRC", weights.dtype}, {"TILE", tile}});
  return builder.Derive(
      weights, {DataType::kUint8, {SaturatingAdd(FactorsAt(), factors)}},
      Kernel("hopper_weights", kGroup, options),
      WithGroupWork(ElementCount({panels_, kPanel, Taps(), 8, work_per_weight}),
                    MakeRow(ElementCount({groups_, blocks_, chunks_}), {}, params)));
}

// Those with which the busiest compute unit finishes soonest.
int HopperProduct::TileRows(const DeviceTraits& traits, int64_t rows, int64_t strips,
                            bool copied) const {
  // In clock cycles.
  constexpr double kRowOfProduct = 4;
  constexpr double kFetchOfWeights = 52;
  constexpr double kStartAndEnd = 800;
  // As many as leave registers for the pixels on their way.
  int most = folded_ || window_ <= 3 ? 16 : 12;
  if (copied || (parts_ == 1 && !folded_ && window_ <= 3)) most = 24;
  if (const int tuned = traits.Tuned("conv.wgmma_rows"); tuned > 0) return std::min(tuned, most);
  const auto time = [&](int tile_rows) {
    const int64_t tiles = ElementCount({groups_, panels_, strips, CeilDiv(rows, tile_rows)});
    const double step = std::max(kRowOfProduct * tile_rows * (parts_ == 2 ? 3 : 1),
                                 kFetchOfWeights * std::max(parts_, 1));
    const int64_t steps = blocks_ * Taps() * chunks_ / 2;
    return static_cast<double>(CeilDiv(tiles, traits.compute_units)) *
           (static_cast<double>(steps) * step + kStartAndEnd);
  };
  int best = kFewestRows;
  for (int each = kFewestRows; each <= most; each += 4) {
    if (time(each) < time(best)) best = each;
  }
  return best;
}

void HopperProduct::Record(PlanBuilder& builder, Convolution conv, int64_t input_group_stride,
                           int64_t output_group_stride) const {
  const DeviceTraits& traits = builder.traits();
  const int shortfall = IsLine(conv, window_) ? FoldLine(conv) : 0;
  const Shape& shape = conv.output.shape;
  const int64_t size = SizeOf(dtype_);
  const int64_t run = kChunkBytes / size;
  const bool packed = !folded_ && HasChannelVectors(conv.input, run);
  const bool copied = packed && parts_ == 0;
  const bool vector_stores = HasChannelVectors(conv.output, run);
  const int64_t image_rows = RowsOfImage(conv, window_);
  const int64_t rows = (shape[0] - 1) * image_rows + shape[2];
  const int64_t strips = CeilDiv(shape[3], kStripWidth);
  const int tile_rows = TileRows(traits, rows, strips, copied);
  const int64_t bands = CeilDiv(rows, tile_rows);
  const int64_t tiles = ElementCount({groups_, panels_, strips, bands});
  const bool shares = tiles <= traits.compute_units && tile_rows == kFewestRows && groups_ == 1 &&
                      blocks_ >= kFewestSharedBlocks && packed &&
                      traits.Tuned("conv.wgmma_shares") != 0;
  const int sharers = !shares ? 1 : copied && window_ <= 3 ? 4 : 2;
  int neighbours = sharers > 2 ? 1 : 2;
  if (copied && tiles > int64_t{2} * traits.compute_units) neighbours = 3;

  const HopperConvParams params{
      .input = NarrowLayoutOf(conv.input),
      .output = NarrowLayoutOf(conv.output),
      .input_group_stride = input_group_stride * size,
      .output_group_stride = output_group_stride * size,
      .factors_at = FactorsAt(),
      .panels = DivisorOf(panels_),
      .strips = DivisorOf(strips),
      .bands = DivisorOf(bands),
      .input_rows = DivisorOf(image_rows * conv.window.stride_y),
      .output_rows = DivisorOf(image_rows),
      .channels = DivisorOf(channels_),
      .images = static_cast<int>(shape[0]),
      .top = conv.window.top,
      .left = conv.window.left,
      .shortfall = shortfall,
      .blocks = static_cast<int>(blocks_),
      .columns = static_cast<int>(columns_),
      .has_bias = conv.HasBias(),
      .least_shared_groups = static_cast<uint>(traits.compute_units * 3 / 2),
  };
  const int buffers = !copied ? 2 : tile_rows <= 16 && neighbours < 3 ? 4 : 3;
  std::vector<Option> options = LayoutOptions();
  options.insert(options.end(), {{"SRC", dtype_},
                                 {"ROWS", tile_rows},
                                 {"STRIDE", conv.window.stride_y},
                                 {"PACKED", packed},
                                 {"VECTOR_STORES", vector_stores},
                                 {"TENSOR_IN_HAND", vector_stores && HasTensorInHand(conv, run)},
                                 {"PIXEL_BLOCKS", std::min<int64_t>(blocks_, buffers)},
                                 {"LOCAL_KIB", kLocalKib[neighbours - 1]},
                                 {"SHARERS", sharers}});
  const int64_t outputs = int64_t{tile_rows} * kStripWidth * kPanel;
  const int64_t multiply_adds = ElementCount({outputs, blocks_, BlockDepth(), Taps()});
  const int64_t storing = outputs * (1 + std::max<int64_t>(WorkOfSteps(conv.program, traits), 1) +
                                     WorkOfConversion(dtype_, traits));
  Row row =
      MakeRow(tiles, {Write(conv.output), Read(conv.input), Read(conv.weights), conv.BiasOperand()},
              params);
  row.group_work = std::max(multiply_adds / kMultiplyAddsPerUnit, storing);
  AddLaunchWithProgram(builder, "hopper_conv", kHopperGroup, std::move(options), std::move(row),
                       conv.program, dtype_);
}

}  // namespace pixmill
