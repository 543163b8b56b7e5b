// Between RGB and HSV, Lab or YCbCr, with OpenCV's numbers; and from RGB to NV12 or I420.
#pragma once

#include "server/ops/color.h"

namespace pixmill {

bool IsColorSpace(v1::ConvertColor::Color color);

// Steps on three channels, whose results are rounded to `dtype`: UINT8 or a float.
PixelProgram FromRgb(v1::ConvertColor::Color space, DataType dtype);
PixelProgram ToRgb(v1::ConvertColor::Color space, DataType dtype);

// The shares of red and blue in Y.
struct LumaWeights {
  double red;
  double blue;
};
LumaWeights LumaWeightsOf(const v1::ConvertColor& color);

// `image` is a UINT8 of three or four channels.
Value ToYuvFrame(PlanBuilder& builder, Value& image, bool blue_first, const v1::ConvertColor& color,
                 const TensorDesc& output);

}  // namespace pixmill
