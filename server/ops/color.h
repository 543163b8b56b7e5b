// What the operators that adjust colours share.
#pragma once

#include "server/ops/image.h"

namespace pixmill {

// A plain UINT8, or a float.
Status CheckColorType(const TensorDesc& desc);
// Also an image of one to four channels.
Status CheckColorImage(const TensorDesc& desc);
// Infer for an operator without fields, and for one whose field is an Enhancement.
StatusOr<TensorDesc> InferColorImage(const v1::Step& step, std::span<const Argument> inputs,
                                     const Limits& limits);
StatusOr<TensorDesc> InferEnhanced(const v1::Enhancement& enhancement, const TensorDesc& image);

// 1 or 3: the channels but for alpha, which is the last of two or four.
int64_t ColorsOf(const TensorDesc& image);
// A step's numbers that differ for alpha.
std::vector<float> ForColors(const TensorDesc& image, float colors, float alpha);
// Holds the colours of floats between 0 and 1.
void AppendColorClamp(const TensorDesc& image, PixelProgram& program);

// The image in memory, with each row's pixels and their channels contiguous.
View WithPackedRows(PlanBuilder& builder, Value& image);

}  // namespace pixmill
