// The host side of kernels/lib/stencil.h and its kernels: each pixel from its neighbourhood.
#pragma once

#include <vector>

#include "kernels/lib/stencil.h"
#include "server/ops/image.h"

namespace pixmill {

// The longest side of a window that a client gives by its size: a separable one, and any other.
inline constexpr int kLongestSeparableSide = 8191;
inline constexpr int kLongestWindowSide = 255;

struct Stencil {
  // All but kFoldBilateral, which takes up to four channels, go channel by channel.
  FoldKind fold = kFoldSum;
  // The pixel is at width / 2 and height / 2. Medians and bilateral windows are square and odd.
  int width = 1;
  int height = 1;
  // For sums and extremes: the window's rows and columns can be folded in turn.
  bool separable = false;
  // - A sum weighs its taps by these, row-major. If it is separable, they are `width` for a row and
  //   then `height` for a column.
  // - The extremes take the taps whose weight is not 0. If they are separable they take all.
  // - A bilateral fold has the base-2 logarithm of each column's weight, which is also that of each
  //   row, and then the rows to skip at each end of each column.
  std::vector<float> weights;
  // REFLECT_101 if unspecified. CONSTANT reads 0.
  v1::Sampling::Border border = v1::Sampling::BORDER_UNSPECIFIED;
  // Multiplies a sum.
  double scale = 1;
  // For a sum of plain UINT8 with a scale of 1 and no negative weight.
  bool rounds_half_up = false;
  // As in StencilParams, in stored units. With a blend, the output has the image's type.
  float falloff = 0;
  BlendKind blend = kBlendNone;
  float level = 0;
  float above = 0;
  float below = 0;
};

// `output` has the image's shape, and for all but sums its type. Quantized images are read and
// written as real values.
StatusOr<Value> ApplyStencil(PlanBuilder& builder, Value& image, Stencil stencil,
                             const TensorDesc& output);

// Whether a separable stencil of this size makes one pass over the image.
bool IsOneLaunchIfSeparable(const Stencil& stencil, const TensorDesc& image);

// For a field that gives a side of a window, from 1 to `longest`.
Status CheckWindowSide(const char* field, int side, int longest);
Status CheckOddWindowSide(const char* field, int side, int longest);
Status CheckFitsFloat(const char* field, double value);

}  // namespace pixmill
