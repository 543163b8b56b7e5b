// The host side of kernels/elementwise.cl.
#pragma once

#include <optional>

#include "server/plan/pixel_program.h"

namespace pixmill {

struct Elementwise {
  // Numbered as in the kernel.
  enum class Operation { kCopy, kAdd, kSubtract, kMultiply, kAbsDiff };

  Operation operation = Operation::kCopy;
  // With the output's shape. `b` is unused by kCopy.
  View a;
  View b;
  // If either input is float or has a quantization, the operation is done in FLOAT32 and
  // `program` does all the rounding. Otherwise it is exact, then saturated or wrapped to
  // `result`.
  std::optional<Quantization> a_quantization;
  std::optional<Quantization> b_quantization;
  DataType result = DataType::kFloat32;
  bool wrap = false;
  PixelProgram program;
};

// `output` is dense and starts its buffer.
void RecordElementwise(PlanBuilder& builder, Elementwise work, View output);

}  // namespace pixmill
