// The tables that box_taps makes for crop_resize: one for each box along each axis.
#pragma once

#ifdef __OPENCL_VERSION__
// A header is pasted in only where it is first named, which must not be under taps.h's condition.
#include "kernels/lib/bytes.h"
#endif
#include "kernels/lib/taps.h"

// A box's table has these rows, each with a word for every output index. Weights go on from
// kWeightRows, one row for each tap.
enum { kFirstTapRow, kTapCountRow, kWeightRows };
