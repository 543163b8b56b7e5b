#pragma once

#include "server/plan/operator.h"

namespace pixmill {

Operators AllOperators();

// Each is defined in the file of its name.
Operator ArithmeticOperator();
Operator ColorMatrixOperator();
Operator GammaOperator();
Operator GaussianBlurOperator();
Operator MeanOperator();
Operator HistogramOperator();
Operator ConcatOperator();
Operator Conv2dOperator();
Operator ConvertColorOperator();
Operator ConvertOperator();
Operator CropOperator();
Operator DecodeOperator();
Operator EncodeOperator();
Operator Filter2dOperator();
Operator FlipOperator();
Operator NormalizeOperator();
Operator RemapOperator();
Operator ReshapeOperator();
Operator ResizeOperator();
Operator TransposeOperator();
Operator WarpOperator();

}  // namespace pixmill
