// What Conv2d's algorithms share. docs/convolution.md describes them.
#pragma once

#include <optional>

#include "kernels/lib/conv.h"
#include "server/plan/pixel_program.h"

namespace pixmill {

// A checked convolution with some output. Whatever the layout, each view's axes are in the order
// of the weights': [N, C, H, W].
struct Convolution {
  View input;
  View weights;
  std::optional<View> bias;
  View output;
  int64_t groups = 1;
  ConvWindow window{};
  // Its channels are axis 1.
  PixelProgram program;
  // Whether 10-bit mantissas are enough.
  bool reduced = false;

  Operand BiasOperand() const { return bias ? Read(*bias) : Operand{}; }
  int HasBias() const { return bias ? 1 : 0; }
};

ImageLayout PlanesOf(const View& view);
// Whether each `count` channels, from a multiple of `count`, are one aligned vector.
bool HasChannelVectors(const View& view, int64_t count);

bool HasTensorCores(const DeviceTraits& traits);
// Tensor cores cut their sums off, which shrinks one of more terms than this by too much.
inline constexpr int64_t kLongestTensorSum = 1 << 15;

// How a matrix product multiplies.
enum class Multiplier {
  kFloat32,
  // On tensor cores.
  kFloat16,
  kTf32,
  kSplitTf32,  // Two parts of each value, and three products. Makes a NaN of an infinity.
};

// The matrix product of kernels/lib/conv.h, for one shape of weights.
class ConvProduct {
 public:
  // `weights` is the shape of one group's. Gives kFloat32 where `wanted` is not to be had.
  ConvProduct(const DeviceTraits& traits, Multiplier wanted, int64_t groups, const Shape& weights);

  Multiplier multiplier() const { return multiplier_; }
  int chunk_channels() const { return multiplier_ == Multiplier::kFloat16 ? 8 : 4; }

  // Packs `weights` with `kernel`, whose grid covers `kernel_groups` of the groups. The result's
  // first axes are the groups, panels and chunks.
  View PackWeights(PlanBuilder& builder, const View& weights, const char* kernel,
                   std::vector<Option> options, int64_t kernel_groups) const;

  // `conv` has packed weights, and its input and output are the first group's. The strides, in
  // elements, lead to the next group's.
  void Record(PlanBuilder& builder, const Convolution& conv, int64_t input_group_stride,
              int64_t output_group_stride) const;

 private:
  struct Tiling {
    const char* kernel;
    int group_size;
    int rows;
    int columns;
    std::vector<Option> options;
  };

  Tiling TilingFor(const DeviceTraits& traits, int64_t rows, bool shifted) const;
  bool CanShift(const Convolution& conv) const;

  Multiplier multiplier_;
  int64_t groups_;
  int64_t columns_;
  int64_t panels_;
  ConvDepth depth_{};
};

bool SuitsDepthwise(const Convolution& conv);
void RecordDepthwise(PlanBuilder& builder, const Convolution& conv);
// Whether RecordDirect() would take kernels/hopper_conv.cl, if it need not keep infinities.
bool SuitsHopper(const Convolution& conv, const DeviceTraits& traits);
void RecordDirect(PlanBuilder& builder, const Convolution& conv, bool keeps_infinities);
// Whether F(4x4,3x3) would be one launch.
bool FusesWinograd(const Convolution& conv, const DeviceTraits& traits);
// `tile` is 2 or 4.
void RecordWinograd(PlanBuilder& builder, const Convolution& conv, int tile);

}  // namespace pixmill
