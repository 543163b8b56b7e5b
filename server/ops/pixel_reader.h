// The host side of kernels/map_pixels.cl and kernels/read_pixels.cl: whole pixels from memory.
#pragma once

#include "kernels/lib/adjust.h"
#include "server/plan/value.h"

namespace pixmill {

// As in kernels/lib/adjust.h.
struct Adjustment {
  AdjustKind kind = kAdjustNothing;
  Operand first;
  Operand second;
};

// Stores the adjusted pixels of `source`, an image with at most four channels.
void RecordPixelReading(PlanBuilder& builder, const View& source, const Adjustment& adjustment,
                        const Store& store);

}  // namespace pixmill
