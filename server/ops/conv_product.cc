#include <algorithm>
#include <array>
#include <span>

#include "server/base/checked.h"
#include "server/ops/conv.h"
#include "server/plan/axes.h"
#include "server/plan/element_work.h"
#include "server/plan/work.h"

namespace pixmill {
namespace {

// Longer sums than this are added up in blocks, to keep within the contract's error.
constexpr int kLongestPlainSum = 64;

struct MmaTile {
  int rows;
  int columns;
  int warp_rows;
  int warp_columns;
  int stages;
  bool early_loads;
  // The fewest work-groups per compute unit at which it beats the tiles listed after it.
  double least_load;
};

// Larger tiles read less, and smaller ones leave fewer compute units idle. The last suits any
// shape.
constexpr std::array kPlainTiles = {
    MmaTile{96, 128, 48, 64, 3, true, 0.9}, MmaTile{64, 128, 32, 64, 3, true, 0.5},
    MmaTile{192, 64, 48, 64, 3, true, 2}, MmaTile{128, 64, 64, 32, 3, true, 1},
    MmaTile{64, 64, 32, 32, 4, true, 0}};
constexpr std::array kSplitTiles = {MmaTile{64, 128, 64, 32, 3, false, 6},
                                    MmaTile{64, 64, 32, 32, 3, false, 0}};

}  // namespace

ImageLayout PlanesOf(const View& view) {
  const int64_t size = SizeOf(view.dtype);
  return {.image_stride = view.strides[0] * size,
          .row_stride = view.strides[2] * size,
          .column_stride = view.strides[3] * size,
          .channel_stride = view.strides[1] * size,
          .width = static_cast<int>(view.shape[3]),
          .height = static_cast<int>(view.shape[2])};
}

bool HasChannelVectors(const View& view, int64_t count) {
  const auto aligned = [&](int axis) {
    return view.shape[axis] == 1 || view.strides[axis] % count == 0;
  };
  return view.strides[1] == 1 && view.shape[1] % count == 0 && view.offset % count == 0 &&
         aligned(0) && aligned(2) && aligned(3);
}

bool HasTensorCores(const DeviceTraits& traits) {
  return traits.Tuned("ptx") != 0 && traits.nvidia_generation >= 8;
}

ConvProduct::ConvProduct(const DeviceTraits& traits, Multiplier wanted, int64_t groups,
                         const Shape& weights)
    : multiplier_(HasTensorCores(traits) &&
                          weights[1] * weights[2] * weights[3] <= kLongestTensorSum
                      ? wanted
                      : Multiplier::kFloat32),
      groups_(groups),
      columns_(weights[0]),
      panels_(CeilDiv(columns_, kPanel)) {
  const int64_t taps = weights[2] * weights[3];
  const int64_t tap_chunks = CeilDiv(weights[1], chunk_channels());
  const int block_shift = tap_chunks <= 1 ? 0 : tap_chunks == 2 ? 1 : 2;
  const int64_t chunks = RoundUp(tap_chunks, 1 << block_shift) * taps;
  depth_ = {DivisorOf(taps), DivisorOf(weights[3]), block_shift, static_cast<int>(weights[1]),
            static_cast<int>(CeilDiv(chunks, kStepChunks))};
}

View ConvProduct::PackWeights(PlanBuilder& builder, const View& weights, const char* kernel,
                              std::vector<Option> options, int64_t kernel_groups) const {
  constexpr int kGroup = 256;
  constexpr int kWorkPerWeight = 8;
  const int64_t chunks = int64_t{depth_.steps} * kStepChunks;
  options.insert(options.end(), {{"SRC", weights.dtype},
                                 {"CHUNK", chunk_channels()},
                                 {"MMA", multiplier_ != Multiplier::kFloat32},
                                 {"ROUND", multiplier_ == Multiplier::kTf32}});
  const ConvWeightsParams params{PlanesOf(weights), DivisorOf(chunks), DivisorOf(panels_), depth_,
                                 columns_};
  static_assert(std::has_unique_object_representations_v<ConvWeightsParams>);
  const DataType dtype =
      multiplier_ == Multiplier::kFloat16 ? DataType::kFloat16 : DataType::kFloat32;
  return builder.Derive(
      weights, {dtype, {groups_, panels_, chunks, kPanel, chunk_channels()}},
      Kernel(kernel, kGroup, options),
      WithGroupWork(groups_ / kernel_groups * kPanel * chunk_channels() * kWorkPerWeight,
                    MakeRow(ElementCount({kernel_groups, panels_, chunks}), {}, params)));
}

// What kernels/conv_shifted_mma.cl assumes.
bool ConvProduct::CanShift(const Convolution& conv) const {
  const ConvWindow& window = conv.window;
  return depth_.taps_across.size == 3 && window.left == 1 && window.stride_x == 1 &&
         window.dilation_x == 1 && conv.output.shape[3] == conv.input.shape[3] &&
         1 << depth_.block_shift == kStepChunks && HasChannelVectors(conv.input, chunk_channels());
}

ConvProduct::Tiling ConvProduct::TilingFor(const DeviceTraits& traits, int64_t rows,
                                           bool shifted) const {
  if (multiplier_ != Multiplier::kFloat32) {
    const bool split = multiplier_ == Multiplier::kSplitTf32;
    const auto tiles = split ? std::span<const MmaTile>(kSplitTiles) : kPlainTiles;
    const MmaTile tile = *std::ranges::find_if(tiles, [&](const MmaTile& each) {
      const int64_t panels = each.columns / kPanel;
      const int64_t work = ElementCount({groups_, panels_ / panels, CeilDiv(rows, each.rows)});
      return panels_ % panels == 0 &&
             static_cast<double>(work) >= each.least_load * traits.compute_units;
    });
    const int warps = (tile.rows / tile.warp_rows) * (tile.columns / tile.warp_columns);
    return {shifted ? "conv_shifted_mma" : "conv_product_mma",
            32 * warps,
            tile.rows,
            tile.columns,
            {{"ROWS", tile.rows},
             {"COLUMNS", tile.columns},
             {"WARP_ROWS", tile.warp_rows},
             {"WARP_COLUMNS", tile.warp_columns},
             {"STAGES", tile.stages},
             {"EARLY_LOADS", tile.early_loads},
             {"SPLIT", split}}};
  }
  if (const int vectors = traits.Tuned("conv.simd_vectors"); vectors > 0) {
    constexpr int kRows = 96;
    return {"conv_product_simd", 1, kRows, kPanel, {{"ROWS", kRows}, {"VECTORS", vectors}}};
  }
  const bool long_sum = depth_.steps > kLongestPlainSum;
  const bool fills_device =
      ElementCount({groups_, panels_, rows / 128}) >= int64_t{2} * traits.compute_units;
  const int tile_rows = fills_device && !long_sum ? 128 : 64;
  return {"conv_product",
          128,
          tile_rows,
          kPanel,
          {{"ROWS", tile_rows}, {"LONG_SUM", long_sum}, {"BUFFERS", traits.Tuned("conv.buffers")}}};
}

void ConvProduct::Record(PlanBuilder& builder, const Convolution& conv, int64_t input_group_stride,
                         int64_t output_group_stride) const {
  const Shape& shape = conv.output.shape;
  const int64_t rows = shape[0] * shape[2] * shape[3];
  Tiling tiling = TilingFor(builder.traits(), rows, CanShift(conv));
  const int64_t row_tiles = CeilDiv(rows, tiling.rows);
  const int64_t column_tiles = CeilDiv(columns_, tiling.columns);
  const int64_t size = SizeOf(conv.input.dtype);
  const ConvProductParams params{
      .input = PlanesOf(conv.input),
      .output = PlanesOf(conv.output),
      .input_group_stride = input_group_stride * size,
      .output_group_stride = output_group_stride * size,
      .output_width = DivisorOf(shape[3]),
      .output_height = DivisorOf(shape[2]),
      .column_tiles = DivisorOf(column_tiles),
      .row_tiles = DivisorOf(row_tiles),
      .depth = depth_,
      .window = conv.window,
      .has_bias = conv.HasBias(),
      .rows = static_cast<int>(rows),
      .columns = static_cast<int>(shape[1]),
      .panels = static_cast<int>(panels_),
  };
  tiling.options.insert(tiling.options.end(),
                        {{"SRC", conv.input.dtype},
                         {"PACKED", HasChannelVectors(conv.input, chunk_channels())},
                         {"VECTOR_STORES", HasChannelVectors(conv.output, 4)}});
  const int64_t multiply_adds =
      ElementCount({tiling.rows, tiling.columns, depth_.steps, kStepChunks, chunk_channels()});
  const int64_t storing = int64_t{tiling.rows} * tiling.columns *
                          (1 + std::max<int64_t>(WorkOfSteps(conv.program, builder.traits()), 1) +
                           WorkOfConversion(conv.output.dtype, builder.traits()));
  Row row = MakeRow(ElementCount({groups_, row_tiles, column_tiles}),
                    {Write(conv.output), Read(conv.input), Read(conv.weights), conv.BiasOperand()},
                    params);
  row.group_work = std::max(multiply_adds / kMultiplyAddsPerUnit, storing);
  AddLaunchWithProgram(builder, tiling.kernel, tiling.group_size, std::move(tiling.options),
                       std::move(row), conv.program, conv.output.dtype);
}

}  // namespace pixmill
