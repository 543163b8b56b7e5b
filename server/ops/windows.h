// The host side of kernels/fold_windows.cl: pooling, interpolation and the like.
#pragma once

#include <functional>

#include "kernels/lib/fold.h"
#include "server/ops/feature_maps.h"

namespace pixmill {

// The source pixels that one output row or column reads. All lie within the image.
struct TapWindow {
  int64_t first = 0;
  int64_t taps = 1;
  // Added to the channel that is read.
  int64_t channel = 0;
  // For a sum: one for each tap, or with Windows::even_weights one for all.
  std::vector<float> weights;
};

struct WindowAxis {
  std::function<TapWindow(int64_t output)> window;
  // An upper bound of TapWindow::taps.
  int64_t most_taps = 1;
  int64_t dilation = 1;
};

struct Windows {
  // kFoldSum or kFoldMax. The greatest of one tap is a copy.
  FoldKind fold = kFoldMax;
  WindowAxis rows;
  WindowAxis columns;
  bool even_weights = false;
  // Output channel c reads channel c * channel_step.
  int64_t channel_step = 1;
};

// `output` has the image's type.
Value FoldWindows(PlanBuilder& builder, Value& image, Windows windows, const TensorDesc& output);

}  // namespace pixmill
