#include <algorithm>

#include "kernels/winograd_fused_mma.cl"
#include "server/base/checked.h"
#include "server/ops/conv.h"
#include "server/ops/conv_hopper.h"
#include "server/plan/axes.h"
#include "server/plan/element_work.h"
#include "server/plan/work.h"

namespace pixmill {
namespace {

// Tensors smaller than this are not worth cutting into bands.
constexpr int64_t kSmallestBandBytes = 256 << 20;
// Channels that fill a memory sector of the transformed tiles.
constexpr int64_t kSectorChannels = 8;

// Consecutive tiles, counted across, then down, then through the images.
struct Band {
  int64_t first = 0;
  int64_t tiles = 0;
};

// With 10-bit mantissas F(4x4,3x3) errs by 1.5e-3 on average, and by up to 3e-3 at a tile's
// corners. That is within the contract's 2e-3 only where there is enough to average over.
Multiplier MultiplierFor(const Convolution& conv, int tile) {
  const Shape& in = conv.input.shape;
  const Shape& out = conv.output.shape;
  const bool averages_out =
      std::min(in[1], out[1]) >= 32 && std::min({in[2], in[3], out[2], out[3]}) >= 6;
  return conv.reduced && (tile == 2 || averages_out) ? Multiplier::kTf32 : Multiplier::kSplitTf32;
}

class Winograd {
 public:
  Winograd(PlanBuilder& builder, const Convolution& conv, int tile)
      : builder_(&builder),
        conv_(&conv),
        tile_(tile),
        points_(int64_t{tile + 2} * (tile + 2)),
        lanes_(builder.traits().Tuned("conv.transform_lanes")),
        tiles_across_(CeilDiv(conv.output.shape[3], tile)),
        tiles_down_(CeilDiv(conv.output.shape[2], tile)),
        product_(builder.traits(), MultiplierFor(conv, tile), points_,
                 {conv.weights.shape[0], conv.weights.shape[1], 1, 1}) {}

  void Record() {
    const int64_t tiles = conv_->output.shape[0] * tiles_down_ * tiles_across_;
    const bool fused = tile_ == 4 && FusesWinograd(*conv_, builder_->traits());
    const int64_t band_tiles = CeilDiv(tiles, CeilDiv(tiles, LargestBand()));
    if (!fused)
      hopper_ = HopperProduct::For(builder_->traits(), ProductOf({0, band_tiles}), points_);
    const View weights = hopper_ ? hopper_->PackWeights(*builder_, conv_->weights, tile_)
                                 : product_.PackWeights(*builder_, conv_->weights,
                                                        "winograd_filter", {{"TILE", tile_}}, 1);
    if (fused) return RecordFused({0, tiles}, weights);
    for (int64_t first = 0; first < tiles; first += band_tiles) {
      RecordBand({first, std::min(band_tiles, tiles - first)}, weights);
    }
  }

 private:
  int64_t PaddedChannels(const View& image) const {
    return RoundUp(image.shape[1], std::max(lanes_, 4));
  }

  // In tiles. A band's workspace is no more than the input and output themselves.
  int64_t LargestBand() const {
    const auto bytes_of = [](const View& view) {
      return TensorDesc{view.dtype, view.shape}.bytes();
    };
    const int64_t tensors = SaturatingAdd(bytes_of(conv_->input), bytes_of(conv_->output));
    const Limits& limits = builder_->limits();
    const int64_t bytes =
        std::min({std::max(tensors, kSmallestBandBytes),
                  int64_t{builder_->traits().Tuned("conv.band_mib")} << 20, limits.max_tensor_bytes,
                  limits.max_device_bytes > 0 ? limits.max_device_bytes / 4 : kTooLarge});
    const int64_t channels = PaddedChannels(conv_->input) + PaddedChannels(conv_->output);
    return std::max<int64_t>(bytes / (points_ * channels * SizeOf(DataType::kFloat32)), 1);
  }

  // The first point's part of [point][tile][channel], as an image one tile high.
  View TilesOf(const Band& band, const View& image) const {
    const int64_t channels = PaddedChannels(image);
    return {nullptr, DataType::kFloat32, {1, channels, 1, band.tiles}, {0, 1, 0, channels}};
  }

  // Of the first point, without buffers.
  Convolution ProductOf(const Band& band) const {
    return {.input = TilesOf(band, conv_->input),
            .weights = {.shape = {conv_->weights.shape[0], conv_->weights.shape[1], 1, 1}},
            .output = TilesOf(band, conv_->output),
            .window = {0, 0, 1, 1, 1, 1},
            .reduced = MultiplierFor(*conv_, tile_) == Multiplier::kTf32};
  }

  void RecordBand(const Band& band, const View& weights) {
    Convolution pointwise = ProductOf(band);
    pointwise.weights = weights;
    for (View* tiles : {&pointwise.input, &pointwise.output}) {
      tiles->buffer =
          builder_->NewTensor(tiles->dtype, {points_, band.tiles, tiles->shape[1]}).buffer;
    }
    RecordTransform("winograd_input", band, conv_->input,
                    {Write(pointwise.input), Read(conv_->input)},
                    {{"ROUND", product_.multiplier() == Multiplier::kTf32}}, {});
    const int64_t input_stride = ElementCount(pointwise.input.shape);
    const int64_t output_stride = ElementCount(pointwise.output.shape);
    if (hopper_) {
      hopper_->Record(*builder_, pointwise, input_stride, output_stride);
    } else {
      product_.Record(*builder_, pointwise, input_stride, output_stride);
    }
    RecordTransform("winograd_output", band, conv_->output,
                    {Write(conv_->output), Read(pointwise.output), conv_->BiasOperand()},
                    {{"WHOLE_ROWS", HasWholeRows()}}, conv_->program);
  }

  bool HasWholeRows() const {
    return tile_ == 4 && conv_->output.strides[3] == 1 && conv_->output.shape[3] % 4 == 0;
  }

  WinogradParams ParamsFor(const Band& band, const View& image) const {
    const int64_t vectors = PaddedChannels(image) / lanes_;
    // Planes are best read along their rows, a few at a time.
    const int64_t longest_run = image.strides[1] == 1 ? vectors : kSectorChannels / lanes_;
    const int64_t run = std::max<int64_t>(std::min(vectors, longest_run), 1);
    return {
        .image = PlanesOf(image),
        .run = DivisorOf(run),
        .runs = DivisorOf(CeilDiv(vectors, run)),
        .tiles_across = DivisorOf(tiles_across_),
        .tiles_down = DivisorOf(tiles_down_),
        .has_bias = conv_->HasBias(),
        .first_tile = static_cast<int>(band.first),
        .tiles = static_cast<int>(band.tiles),
        .channels = static_cast<int>(image.shape[1]),
        .padded_channels = static_cast<int>(PaddedChannels(image)),
        .top = conv_->window.top,
        .left = conv_->window.left,
    };
  }

  void RecordTransform(const char* kernel, const Band& band, const View& image,
                       std::initializer_list<Operand> operands, std::vector<Option> options,
                       const PixelProgram& program) {
    const int group = builder_->traits().Tuned("conv.transform_group");
    const WinogradParams params = ParamsFor(band, image);
    const int64_t items = params.run.size * params.runs.size * RoundUp(band.tiles, kTileRun);
    options.insert(options.end(), {{"SRC", image.dtype},
                                   {"TILE", tile_},
                                   {"LANES", lanes_},
                                   {"PACKED", lanes_ > 1 && HasChannelVectors(image, lanes_)}});
    const DeviceTraits& traits = builder_->traits();
    const int64_t per_tile = points_ * (2 + WorkOfConversion(image.dtype, traits)) +
                             int64_t{tile_} * tile_ * WorkOfSteps(program, traits);
    AddLaunchWithProgram(
        *builder_, kernel, group, std::move(options),
        WithGroupWork(per_tile * lanes_ * group, MakeRow(CeilDiv(items, group), operands, params)),
        program, image.dtype);
  }

  void RecordFused(const Band& all, const View& weights) {
    const int64_t panels = weights.shape[1];
    const WinogradFusedParams params{
        ParamsFor(all, conv_->input), ParamsFor(all, conv_->output), DivisorOf(panels),
        static_cast<int>(weights.shape[2] / kStepChunks), conv_->input.strides[1] == 1 ? 0 : 1};
    const int64_t multiply_adds = points_ * kFusedTiles * kPanel * PaddedChannels(conv_->input);
    const int64_t outputs = int64_t{tile_} * tile_ * kFusedTiles * kPanel;
    Row row = MakeRow(
        CeilDiv(all.tiles, kFusedTiles) * panels,
        {Write(conv_->output), Read(conv_->input), Read(weights), conv_->BiasOperand()}, params);
    row.group_work = std::max(multiply_adds / kMultiplyAddsPerUnit,
                              outputs * WorkOfSteps(conv_->program, builder_->traits()));
    AddLaunchWithProgram(*builder_, "winograd_fused_mma", kFusedGroup,
                         {{"SRC", conv_->input.dtype},
                          {"TILE", tile_},
                          {"LANES", 1},
                          {"PACKED", false},
                          {"WHOLE_ROWS", HasWholeRows()}},
                         std::move(row), conv_->program, conv_->output.dtype);
  }

  PlanBuilder* builder_;
  const Convolution* conv_;
  int tile_;
  int64_t points_;
  int lanes_;
  int64_t tiles_across_;
  int64_t tiles_down_;
  ConvProduct product_;
  std::optional<HopperProduct> hopper_;  // In its place.
};

}  // namespace

// The fused kernel saves memory traffic and two launches, but reads the weights far more often.
bool FusesWinograd(const Convolution& conv, const DeviceTraits& traits) {
  const int64_t channels = conv.input.shape[1];
  return HasTensorCores(traits) && MultiplierFor(conv, 4) == Multiplier::kSplitTf32 &&
         channels > 0 && channels <= traits.Tuned("conv.fused_channels");
}

void RecordWinograd(PlanBuilder& builder, const Convolution& conv, int tile) {
  Winograd(builder, conv, tile).Record();
}

}  // namespace pixmill
