#include "server/base/checked.h"
#include "server/ops/conv.h"
#include "server/ops/conv_hopper.h"
#include "server/plan/value.h"

namespace pixmill {
namespace {

constexpr int64_t kFewestCopiedChannels = 16;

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
