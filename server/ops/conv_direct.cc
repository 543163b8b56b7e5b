#include <algorithm>

#include "kernels/conv_depthwise.cl"
#include "server/base/checked.h"
#include "server/ops/conv.h"
#include "server/ops/conv_hopper.h"
#include "server/plan/axes.h"
#include "server/plan/element_work.h"
#include "server/plan/value.h"

namespace pixmill {
namespace {

// A group with fewer outputs would leave nearly all of a panel empty.
constexpr int64_t kNarrowestProduct = 8;
// The depthwise kernel adds up in one run, which keeps within the contract's error this far.
constexpr int64_t kDeepestDepthwise = 4096;
constexpr int64_t kFewestCopiedChannels = 16;
constexpr int kDepthwiseGroup = 128;

int64_t DepthwiseItemsPerImage(const Convolution& conv) {
  const Shape& shape = conv.output.shape;
  return shape[1] * CeilDiv(shape[2], kDepthwiseRows) * shape[3];
}

bool SuitsDepthwise(const Convolution& conv) {
  const Shape& weights = conv.weights.shape;
  const bool narrow = weights[0] / conv.groups < kNarrowestProduct;
  return conv.groups > 1 && (narrow || weights[1] == 1) &&
         weights[1] * weights[2] * weights[3] <= kDeepestDepthwise &&
         !IsWide(DepthwiseItemsPerImage(conv));
}

void RecordDepthwise(PlanBuilder& builder, const Convolution& conv) {
  const Shape& shape = conv.output.shape;
  const Shape& weights = conv.weights.shape;
  const ConvWindow& window = conv.window;
  const bool plain_3x3 = weights[1] == 1 && weights[2] == 3 && weights[3] == 3 &&
                         window.dilation_y == 1 && window.dilation_x == 1 && window.stride_y <= 2;
  const bool channels_last = conv.output.strides[1] == 1;
  ConvDepthwiseParams params{
      .input = PlanesOf(conv.input),
      .output = PlanesOf(conv.output),
      .weights = PlanesOf(conv.weights),
      .inner_channels = DivisorOf(channels_last ? shape[1] : 1),
      .width = DivisorOf(shape[3]),
      .strips = DivisorOf(CeilDiv(shape[2], kDepthwiseRows)),
      .outer_channels = DivisorOf(channels_last ? 1 : shape[1]),
      .group_outputs = DivisorOf(shape[1] / conv.groups),
      .window = window,
      .has_bias = conv.HasBias(),
      .group_inputs = static_cast<int>(weights[1]),
  };
  const int64_t taps = weights[1] * weights[2] * weights[3];
  const int64_t loads = plain_3x3 ? 3 * window.stride_y + 2 : taps;
  constexpr int64_t kPlacingAndStoring = 1;
  // Taps that lie far apart miss the cache.
  const int64_t work_per_tap =
      std::min(std::abs(conv.input.strides[1]), std::abs(conv.input.strides[3])) > 1 ? 2 : 1;
  const int64_t work_per_output =
      taps * work_per_tap + kPlacingAndStoring + WorkOfSteps(conv.program, builder.traits()) +
      (loads + 1) * WorkOfConversion(conv.input.dtype, builder.traits());
  // A row's work-items are counted in 31 bits.
  const int64_t items = DepthwiseItemsPerImage(conv);
  const int64_t row_images = std::max<int64_t>((1 << 30) / items, 1);
  std::vector<Row> rows;
  for (int64_t first = 0; first < shape[0]; first += row_images) {
    params.images = static_cast<int>(std::min(row_images, shape[0] - first));
    Operand output = Write(conv.output);
    Operand input = Read(conv.input);
    output.offset += first * params.output.image_stride;
    input.offset += first * params.input.image_stride;
    rows.push_back(MakeRow(CeilDiv(params.images * items, kDepthwiseGroup),
                           {output, input, Read(conv.weights), conv.BiasOperand()}, params));
    rows.back().group_work = int64_t{kDepthwiseGroup} * kDepthwiseRows * work_per_output;
    AttachProgram(builder, conv.program, conv.output.dtype, rows.back());
  }
  std::vector<Option> options = {{"SRC", conv.input.dtype},
                                 {"STRIDE", plain_3x3 ? window.stride_y : 0}};
  AppendProgramOptions(conv.program, options);
  builder.AddLaunch(Kernel("conv_depthwise", kDepthwiseGroup, options), std::move(rows));
}

// Never kSplitTf32, since a direct convolution keeps infinities.
Multiplier MultiplierFor(const Convolution& conv) {
  if (conv.input.dtype == DataType::kFloat16) return Multiplier::kFloat16;
  return conv.reduced ? Multiplier::kTf32 : Multiplier::kFloat32;
}

// The product reads each input many times, so a copy that it can read in whole chunks soon pays.
View WithChannelVectors(PlanBuilder& builder, const Convolution& conv, int chunk) {
  const View& input = conv.input;
  const int64_t channels = conv.weights.shape[1];
  if (channels < kFewestCopiedChannels || channels % chunk != 0 ||
      HasChannelVectors(input, chunk) || ElementCount(input.shape) == 0) {
    return input;
  }
  Value value({input.dtype, input.shape}, input);
  value.Permute({0, 2, 3, 1});
  value.Whole(builder);
  value.Permute({0, 3, 1, 2});
  return value.Strided(builder);
}

Convolution FirstGroup(Convolution conv) {
  conv.weights.shape[0] /= conv.groups;
  conv.input.shape[1] /= conv.groups;
  conv.output.shape[1] /= conv.groups;
  return conv;
}

template <typename Product>
void RecordGroups(PlanBuilder& builder, const Product& product, Convolution conv, View packed,
                  int chunk) {
  conv.input = WithChannelVectors(builder, conv, chunk);
  Convolution first = FirstGroup(std::move(conv));
  first.weights = std::move(packed);
  product.Record(builder, first, first.input.shape[1] * first.input.strides[1],
                 first.output.shape[1] * first.output.strides[1]);
}

}  // namespace

bool SuitsHopper(const Convolution& conv, const DeviceTraits& traits) {
  return !SuitsDepthwise(conv) && HopperProduct::For(traits, FirstGroup(conv), conv.groups);
}

void RecordDirect(PlanBuilder& builder, const Convolution& conv, bool keeps_infinities) {
  if (SuitsDepthwise(conv)) return RecordDepthwise(builder, conv);
  const Convolution first = FirstGroup(conv);
  const auto hopper = HopperProduct::For(builder.traits(), first, conv.groups);
  if (hopper && (conv.reduced || !keeps_infinities)) {
    const int chunk = conv.input.dtype == DataType::kFloat16 ? 8 : 4;
    return RecordGroups(builder, *hopper, conv, hopper->PackWeights(builder, conv.weights), chunk);
  }
  const ConvProduct product(builder.traits(), MultiplierFor(conv), conv.groups,
                            first.weights.shape);
  RecordGroups(builder, product, conv,
               product.PackWeights(builder, conv.weights, "conv_weights", {}, conv.groups),
               product.chunk_channels());
}

}  // namespace pixmill
