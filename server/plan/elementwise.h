// The host side of kernels/elementwise.cl and kernels/elementwise_long.cl.
#pragma once

#include <optional>

#include "kernels/lib/operation.h"
#include "server/plan/axes.h"
#include "server/plan/pixel_program.h"

namespace pixmill {

struct Elementwise {
  enum class Operation {
    kCopy = OPERATION_COPY,
    kAdd = OPERATION_ADD,
    kSubtract = OPERATION_SUBTRACT,
    kMultiply = OPERATION_MULTIPLY,
    kAbsDiff = OPERATION_ABS_DIFF,
    kDivide = OPERATION_DIVIDE,
    kMinimum = OPERATION_MINIMUM,
    kMaximum = OPERATION_MAXIMUM,
    kCompare = OPERATION_COMPARE,
  };

  Operation operation = Operation::kCopy;
  // With the output's shape. `b` is unused by kCopy.
  View a;
  View b;
  // A division, or an operation with an input that is float or has a quantization, is done in
  // FLOAT32, and `program` does all the rounding. Any other is exact, then saturated or wrapped to
  // `result`.
  std::optional<Quantization> a_quantization;
  std::optional<Quantization> b_quantization;
  DataType result = DataType::kFloat32;
  bool wrap = false;
  // Those of kernels/lib/operation.h for which kCompare gives 1.
  int outcomes = 0;
  PixelProgram program;
};

// `output` is dense and starts its buffer.
void RecordElementwise(PlanBuilder& builder, Elementwise work, View output);

// Likewise in 64-bit integers, saturated to [lowest, highest] unless it wraps. It has no division,
// quantization or program. Only kCompare takes a float, beside an integer, and is exact then too.
void RecordLongElementwise(PlanBuilder& builder, const Elementwise& work, int64_t lowest,
                           int64_t highest, const View& output);

// For a kernel that only moves bits, so that types of one size share a program. Elements of eight
// bytes become a last axis of two words.
void ViewAsUnits(View& view);
// Of finding an element of each input, where that takes a division for each loop.
int64_t WorkOfGathering(const Loops& loops);
// Whether a count or an offset of the loops needs a kernel's WIDE form.
bool NeedsWide(const Loops& loops);

}  // namespace pixmill
