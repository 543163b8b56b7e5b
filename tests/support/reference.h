// What proto/pixmill/v1/ops.proto says that each operator gives, worked out naively on the host.
#pragma once

#include "pixmill/v1/ops.pb.h"
#include "server/base/status.h"
#include "tests/support/op_tester.h"

namespace pixmill::test {

// The last step's output, with the contract's tolerance. The case must be valid, have no Conv2d,
// Decode or Encode, and only move values once a step has made them inexact.
StatusOr<Array> Reference(const Case& source);

// These take an [N,H,W,C] image, and give one. The second input may be null.
Array ReferenceCrop(const v1::Crop& crop, const Array& image, const Array* window);
Array ReferenceResize(const v1::Resize& resize, const Array& image, const Array* size);
Array ReferenceWarp(const v1::Warp& warp, const Array& image, const Array* matrices);
Array ReferenceRemap(const v1::Remap& remap, const Array& image, const Array& map);
Array ReferenceFilter2d(const v1::Filter2d& filter, const Array& image);
Array ReferenceConvertColor(const v1::ConvertColor& color, const Array& image);

// With the contract's bound. `bias` may be null.
Array ReferenceConv2d(const v1::Conv2d& conv, const Array& x, const Array& weights,
                      const Array* bias);

}  // namespace pixmill::test
