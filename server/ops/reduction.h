// The host side of kernels/reduce.cl and kernels/histogram.cl: few values from many.
#pragma once

#include "kernels/lib/fold.h"
#include "server/plan/operator.h"

namespace pixmill {

// The axes that a reduction folds, as a bit mask, and what is left of the shape.
struct ReducedAxes {
  unsigned mask = 0;
  Shape output;
  // For each output. 0 only if that was allowed.
  int64_t elements = 1;
};

// `named` and `keep` are as `axes` and `keep_axes` in pixmill.v1.Reduction.
StatusOr<ReducedAxes> FindReducedAxes(const google::protobuf::RepeatedField<int32_t>& named,
                                      bool keep, const Shape& shape, bool may_be_empty = false,
                                      const char* field = "axes");
inline StatusOr<ReducedAxes> CheckReduction(const v1::Reduction& reduction, const Shape& shape) {
  return FindReducedAxes(reduction.axes(), reduction.keep_axes(), shape);
}

// Folds the stored values: floats in FLOAT32, and integers exactly. `finish` then makes each
// result, as a FLOAT32, what `output` would store. Without it an integer `output` must hold every
// result.
Value Reduce(PlanBuilder& builder, Value& input, const ReducedAxes& axes, FoldKind fold,
             const PixelProgram& finish, const TensorDesc& output);

// The index of the first extreme, or of the first NaN, among an output's elements in row-major
// order. `output` holds every index, which is under 2^32. `input` is no INT64.
Value FindExtreme(PlanBuilder& builder, Value& input, const ReducedAxes& axes, FoldKind fold,
                  const TensorDesc& output);

// For each output, how often each of a UINT8's levels occurs: an INT32 with a last axis of 256.
// There are under 2^31 elements for each.
Value CountLevels(PlanBuilder& builder, Value& input, const ReducedAxes& axes);

}  // namespace pixmill
