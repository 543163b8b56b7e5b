#include "server/ops/operators.h"

namespace pixmill {

Operators AllOperators() {
  return {
      {v1::Step::kAbsDiff, ArithmeticOperator()},
      {v1::Step::kColorMatrix, ColorMatrixOperator()},
      {v1::Step::kGamma, GammaOperator()},
      {v1::Step::kGaussianBlur, GaussianBlurOperator()},
      {v1::Step::kHistogram, HistogramOperator()},
      {v1::Step::kMean, MeanOperator()},
      {v1::Step::kAdd, ArithmeticOperator()},
      {v1::Step::kConcat, ConcatOperator()},
      {v1::Step::kConv2D, Conv2dOperator()},
      {v1::Step::kConvert, ConvertOperator()},
      {v1::Step::kConvertColor, ConvertColorOperator()},
      {v1::Step::kCrop, CropOperator()},
      {v1::Step::kDecode, DecodeOperator()},
      {v1::Step::kEncode, EncodeOperator()},
      {v1::Step::kFilter2D, Filter2dOperator()},
      {v1::Step::kFlip, FlipOperator()},
      {v1::Step::kMultiply, ArithmeticOperator()},
      {v1::Step::kNormalize, NormalizeOperator()},
      {v1::Step::kRemap, RemapOperator()},
      {v1::Step::kReshape, ReshapeOperator()},
      {v1::Step::kResize, ResizeOperator()},
      {v1::Step::kSubtract, ArithmeticOperator()},
      {v1::Step::kTranspose, TransposeOperator()},
      {v1::Step::kWarp, WarpOperator()},
  };
}

}  // namespace pixmill
