// The field premultiply_alpha, as steps of the pixel program before and after an operator.
#pragma once

#include "absl/functional/function_ref.h"
#include "server/ops/image.h"

namespace pixmill {

// Whether the field is set and the image has alpha, the last of two or four channels.
bool WeighsAlpha(bool premultiply_alpha, const TensorDesc& image);
Status CheckAlphaType(bool premultiply_alpha, const TensorDesc& image);

// For an image that has alpha.
void Premultiply(PlanBuilder& builder, Value& image);
void Unpremultiply(PlanBuilder& builder, Value& image);

// What `sample` makes of `image`, with both of those around it where they apply. The Sampling that
// it gets lasts only for the call.
StatusOr<Value> SampleWithAlpha(PlanBuilder& builder, bool premultiply_alpha, Value& image,
                                const v1::Sampling& sampling,
                                absl::FunctionRef<StatusOr<Value>(const v1::Sampling&)> sample);

}  // namespace pixmill
