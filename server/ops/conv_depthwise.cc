// Convolutions whose groups are too narrow for a matrix product.
#include "kernels/conv_depthwise.cl"

#include <algorithm>

#include "kernels/depthwise_vectors.cl"
#include "kernels/depthwise_weights.cl"
#include "server/base/checked.h"
#include "server/ops/conv.h"
#include "server/plan/axes.h"
#include "server/plan/element_work.h"

namespace pixmill {
namespace {

// A group with fewer outputs would leave nearly all of a panel empty.
constexpr int64_t kNarrowestProduct = 8;
// The kernels add up in one run, which keeps within the contract's error this far.
constexpr int64_t kDeepestDepthwise = 4096;
constexpr int kGroup = 128;

int64_t ItemsPerImage(const Convolution& conv) {
  const Shape& shape = conv.output.shape;
  return shape[1] * CeilDiv(shape[2], kDepthwiseRows) * shape[3];
}

int64_t VectorItemsPerImage(const Convolution& conv) {
  const Shape& shape = conv.output.shape;
  return shape[1] / kVectorChannels * shape[2] * CeilDiv(shape[3], kVectorPixels);
}

int64_t WorkPerOutput(const Convolution& conv, const DeviceTraits& traits, int64_t loads) {
  constexpr int64_t kPlacingAndStoring = 1;
  const Shape& weights = conv.weights.shape;
  // Taps that lie far apart miss the cache.
  const int64_t work_per_tap =
      std::min(std::abs(conv.input.strides[1]), std::abs(conv.input.strides[3])) > 1 ? 2 : 1;
  return weights[1] * weights[2] * weights[3] * work_per_tap + kPlacingAndStoring +
         WorkOfSteps(conv.program, traits) +
         (loads + 1) * WorkOfConversion(conv.input.dtype, traits);
}

// `items` are those of one image. A row's are counted in 31 bits, so it may have only some images.
template <typename Params>
void Record(PlanBuilder& builder, const Convolution& conv, const char* kernel,
            std::vector<Option> options, Params params, int64_t items, int64_t item_work) {
  const int64_t images = conv.output.shape[0];
  const int64_t row_images = std::max<int64_t>((1 << 30) / items, 1);
  std::vector<Row> rows;
  for (int64_t first = 0; first < images; first += row_images) {
    params.images = static_cast<int>(std::min(row_images, images - first));
    Operand output = Write(conv.output);
    Operand input = Read(conv.input);
    output.offset += first * params.output.image_stride;
    input.offset += first * params.input.image_stride;
    rows.push_back(MakeRow(CeilDiv(params.images * items, kGroup),
                           {output, input, Read(conv.weights), conv.BiasOperand()}, params));
    rows.back().group_work = kGroup * item_work;
    AttachProgram(builder, conv.program, conv.output.dtype, rows.back());
  }
  options.emplace_back("SRC", conv.input.dtype);
  AppendProgramOptions(conv.program, options);
  builder.AddLaunch(Kernel(kernel, kGroup, options), std::move(rows));
}

void RecordOneByOne(PlanBuilder& builder, const Convolution& conv) {
  const Shape& shape = conv.output.shape;
  const Shape& weights = conv.weights.shape;
  const ConvWindow& window = conv.window;
  const bool plain_3x3 = weights[1] == 1 && weights[2] == 3 && weights[3] == 3 &&
                         window.dilation_y == 1 && window.dilation_x == 1 && window.stride_y <= 2;
  const bool channels_last = conv.output.strides[1] == 1;
  const ConvDepthwiseParams params{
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
  const int64_t loads = plain_3x3 ? 3 * window.stride_y + 2 : weights[1] * weights[2] * weights[3];
  Record(builder, conv, "conv_depthwise", {{"STRIDE", plain_3x3 ? window.stride_y : 0}}, params,
         ItemsPerImage(conv), kDepthwiseRows * WorkPerOutput(conv, builder.traits(), loads));
}

bool SuitsVectors(const Convolution& conv) {
  // So that the offsets within a run fit in 31 bits.
  constexpr int64_t kLongestPixelStride = 1 << 20;
  const auto suits = [](const View& view) {
    return HasChannelVectors(view, kVectorChannels) &&
           std::abs(view.strides[3]) <= kLongestPixelStride;
  };
  const Shape& weights = conv.weights.shape;
  const int64_t across = weights[3];
  return weights[0] == conv.groups && weights[1] == 1 &&
         (across == 3 || across == 5 || across == 7) && conv.window.dilation_x == 1 &&
         conv.window.stride_x <= 2 && suits(conv.input) && suits(conv.output) &&
         !IsWide(VectorItemsPerImage(conv)) && !IsWide(ElementCount(weights));
}

View PackWeights(PlanBuilder& builder, const View& weights) {
  const Shape& shape = weights.shape;
  const DepthwiseWeightsParams params{PlanesOf(weights), DivisorOf(shape[0]), DivisorOf(shape[3])};
  static_assert(std::has_unique_object_representations_v<DepthwiseWeightsParams>);
  return builder.Derive(weights, {DataType::kFloat32, {shape[2], shape[3], shape[0]}},
                        Kernel("depthwise_weights", kGroup, {{"SRC", weights.dtype}}),
                        MakeRow(CeilDiv(ElementCount(shape), kGroup), {}, params));
}

void RecordVectors(PlanBuilder& builder, Convolution conv) {
  const Shape& shape = conv.output.shape;
  const int64_t down = conv.weights.shape[2];
  const int64_t across = conv.weights.shape[3];
  const int stride = conv.window.stride_x;
  const DepthwiseVectorsParams params{
      .input = PlanesOf(conv.input),
      .output = PlanesOf(conv.output),
      .vectors = DivisorOf(shape[1] / kVectorChannels),
      .height = DivisorOf(shape[2]),
      .runs = DivisorOf(CeilDiv(shape[3], kVectorPixels)),
      .window = conv.window,
      .taps_down = static_cast<int>(down),
      .has_bias = conv.HasBias(),
  };
  const int64_t loads = down * CeilDiv((kVectorPixels - 1) * stride + across, kVectorPixels);
  const int64_t work = WorkPerOutput(conv, builder.traits(), loads);
  conv.weights = PackWeights(builder, conv.weights);
  Record(builder, conv, "depthwise_vectors", {{"ACROSS", across}, {"STRIDE", stride}}, params,
         VectorItemsPerImage(conv), work * kVectorChannels * kVectorPixels);
}

}  // namespace

bool SuitsDepthwise(const Convolution& conv) {
  const Shape& weights = conv.weights.shape;
  const bool narrow = weights[0] / conv.groups < kNarrowestProduct;
  return conv.groups > 1 && (narrow || weights[1] == 1) &&
         weights[1] * weights[2] * weights[3] <= kDeepestDepthwise && !IsWide(ItemsPerImage(conv));
}

void RecordDepthwise(PlanBuilder& builder, const Convolution& conv) {
  SuitsVectors(conv) ? RecordVectors(builder, conv) : RecordOneByOne(builder, conv);
}

}  // namespace pixmill
