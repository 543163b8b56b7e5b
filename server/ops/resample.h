// Resampling along one axis: the tables of kernels/lib/taps.h, and the launches that use them.
#pragma once

#include "server/ops/image.h"

namespace pixmill {

// One axis of a resize: `source` pixels are scaled to `scaled`, whose first lands on output index
// `offset`. Output indices beyond the scaled image are filled.
struct AxisScale {
  int64_t source = 1;
  int64_t scaled = 1;
  int64_t offset = 0;
};

// Whether each output pixel is a copy of one source pixel.
bool IsNearest(v1::Resize::Filter filter);

struct Resampling {
  v1::Resize::Filter filter = v1::Resize::NEAREST;
  AxisScale columns;
  AxisScale rows;
  // As StoredPixel() gives it.
  std::vector<uint8_t> fill;
  v1::Resize::PassOrder pass_order = v1::Resize::ACROSS_FIRST;
};

// Computes only the store's window, in one launch, or two or three for filters with many taps. If
// that window's weights are over the request's limit, it records nothing and the planner refuses.
void RecordResampling(PlanBuilder& builder, const Resampling& resampling, View source,
                      const Store& store);

}  // namespace pixmill
