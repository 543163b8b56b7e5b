// The order of the two passes of Pillow's filters, and the launch that puts the pass down first.
#pragma once

#include "server/ops/taps.h"

namespace pixmill {

// The offsets do not matter.
bool IsDownFirst(v1::Resize::PassOrder order, const AxisScale& columns, const AxisScale& rows);

// Gives a UINT8 image with the table's `height` rows. Those that the table fills hold zeros.
View RecordPassDown(PlanBuilder& builder, const TapTable& rows, View source, int64_t height);

}  // namespace pixmill
