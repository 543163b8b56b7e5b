// The host side of kernels/lib/pixel_program.h: what a kernel does to its results as it stores
// them.
#pragma once

#include <optional>
#include <vector>

#include "kernels/lib/pixel_program.h"
#include "server/plan/builder.h"

namespace pixmill {

struct PixelStep {
  PixelOp op = kPixelEnd;
  // One for all elements, or one for each channel. Empty takes the program's tensor.
  std::vector<float> given = {0};
  // The range of kPixelRound and kPixelClamp.
  float lowest = 0;
  float highest = 0;
  std::vector<float> data;
};

// `matrix` is row-major, with a column for each of the `inputs` channels; four of each at most.
PixelStep MatrixStep(const std::vector<float>& matrix, int inputs);
// `tables` has 256 entries for all channels, or for each.
PixelStep LookUpStep(std::vector<float> tables);
// Channel i of the result is channel `order[i]` of the `inputs`.
PixelStep PickStep(std::vector<float> order, int64_t inputs);
// One of those from kernels/lib/color_steps.h.
PixelStep ColorStep(PixelOp op, int64_t channels, float number, std::vector<float> data = {});

struct PixelProgram {
  // A second tensor, such as a residual, a mask or a reduction's result.
  struct Tensor {
    // With the result's shape, and its axes in the order in which the result lies in memory.
    View view;
    Quantization quantization;
  };

  std::vector<PixelStep> steps;
  // The axis that channels run along, or -1 if no step tells them apart.
  int channel_axis = -1;
  std::optional<Tensor> tensor;

  bool empty() const { return steps.empty(); }
  // The channels that its first matrix or colour step takes, or 0 if it has none.
  int MixedChannels() const;
  bool HasColorSteps() const;
  // Adds `later`, whose channel axis, if both have one, is the same. At most one has a tensor.
  void Append(const PixelProgram& later);
  // Keeps `count` channels of the result, from `first` on by `step`. If it mixes channels, it
  // still takes the channels that it took before.
  void SelectChannels(int64_t first, int64_t count, int step);
};

// From a stored value to the real one.
void AppendDequantize(const TensorDesc& from, PixelProgram& program);
// No step rounds to these types, since each kind of step slows every kernel that has steps. So such
// a value is stored before further steps apply to it.
bool IsRoundedByStore(DataType dtype);
// From a real value to what `to` would store, still as a float. `to` is not INT64.
void AppendRounding(const TensorDesc& to, PixelProgram& program);
// For a kernel whose stores round and saturate by themselves.
PixelProgram WithoutLastRounding(PixelProgram program);
// Every store of a FLOAT16 rounds. Without that step, a network's programs are compiled chains.
PixelProgram WithoutLastHalf(PixelProgram program, DataType stored);

// For a kernel that includes kernels/lib/pixel_program.h, whether the program is empty or not.
void AppendProgramOptions(const PixelProgram& program, std::vector<Option>& options);
// Gives the row the program's operands. Its operand 0 is an output of type `stored`.
void AttachProgram(PlanBuilder& builder, const PixelProgram& program, DataType stored, Row& row);
// Both, for a launch of one row.
void AddLaunchWithProgram(PlanBuilder& builder, const char* kernel, int group_size,
                          std::vector<Option> options, Row row, const PixelProgram& program,
                          DataType stored);

}  // namespace pixmill
