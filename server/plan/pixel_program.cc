#include "server/plan/pixel_program.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include "server/base/checked.h"
#include "server/plan/axes.h"

namespace pixmill {
namespace {

constexpr int kMatrixSide = 4;
constexpr int kTableEntries = 256;

using Chain = std::array<PixelOp, kLongestChain>;

// Each costs a compile of every kernel that meets it, and cannot share a launch with other chains.
constexpr std::array kCompiledChains = {
    Chain{kPixelMultiply, kPixelSubtract, kPixelDivide},
    Chain{kPixelMultiply, kPixelSubtract, kPixelDivide, kPixelHalf},
    Chain{kPixelClamp},
    Chain{kPixelCompare},
    Chain{kPixelMatrix},
    Chain{kPixelMatrix, kPixelAdd},
    Chain{kPixelTurnHue},
    Chain{kPixelLeak},
    Chain{kPixelHalf, kPixelLeak},
    Chain{kPixelSilu},
    Chain{kPixelHalf, kPixelSilu},
    Chain{kPixelHardSwish},
    Chain{kPixelHalf, kPixelHardSwish},
};
// These only with a dense second tensor.
constexpr std::array kResidualChains = {
    Chain{kPixelAdd},
    Chain{kPixelAdd, kPixelClamp},
    Chain{kPixelHalf, kPixelAdd},
    Chain{kPixelHalf, kPixelAdd, kPixelHalf, kPixelClamp},
};
static_assert(kPixelOpCount <= 1 << kChainBits);

bool HasDenseTensor(const PixelProgram& program) {
  if (!program.tensor) return false;
  const View& view = program.tensor->view;
  return (view.dtype == DataType::kFloat32 || view.dtype == DataType::kFloat16) && view.IsDense();
}

int ChainOf(const PixelProgram& program) {
  if (program.steps.size() > kLongestChain) return 0;
  Chain chain{};
  int bits = 0;
  for (size_t i = 0; i < program.steps.size(); ++i) {
    chain[i] = program.steps[i].op;
    bits |= chain[i] << kChainBits * i;
  }
  const bool compiled = std::ranges::count(kCompiledChains, chain) > 0 ||
                        (HasDenseTensor(program) && std::ranges::count(kResidualChains, chain) > 0);
  return compiled ? bits : 0;
}

int FamilyOf(PixelOp op) {
  if (op == kPixelPremultiply || op == kPixelUnpremultiply) return kAlphaSteps | kMatrixSteps;
  if (op > kPixelMatrix) return kColorSteps | kMatrixSteps | kChoosingSteps;
  if (op == kPixelMatrix) return kMatrixSteps;
  if (op >= kPixelLeak) return kActivationSteps | kChoosingSteps;
  if (op >= kPixelPower || op == kPixelCompare) return kPowerSteps | kChoosingSteps;
  return op >= kPixelClamp ? kChoosingSteps : kArithmeticSteps;
}

// Keeps `count` runs of `length` numbers.
std::vector<float> Select(const std::vector<float>& numbers, int64_t length, int64_t first,
                          int64_t count, int step) {
  std::vector<float> selected(count * length);
  for (int64_t i = 0; i < count; ++i) {
    std::copy_n(&numbers[(first + i * step) * length], length, &selected[i * length]);
  }
  return selected;
}

PixelTensor HeaderOf(const PixelProgram::Tensor& tensor, DataType stored, const Operand& output) {
  return {.axes = AxesOf(LoopsOver(tensor.view, tensor.view)),
          .first = output.offset / SizeOf(stored),
          .last = ElementCount(tensor.view.shape) - 1,
          .output_shift = std::countr_zero<unsigned>(SizeOf(stored)),
          .zero_point = static_cast<float>(tensor.quantization.zero_point),
          .scale = tensor.quantization.scale};
}

}  // namespace

PixelStep MatrixStep(const std::vector<float>& matrix, int inputs) {
  PixelStep step{kPixelMatrix, {static_cast<float>(inputs)}};
  step.data.resize(size_t{kMatrixSide} * kMatrixSide);
  for (size_t i = 0; i < matrix.size(); ++i) {
    step.data[i / inputs * kMatrixSide + i % inputs] = matrix[i];
  }
  return step;
}

PixelStep LookUpStep(std::vector<float> tables) {
  PixelStep step{.op = kPixelLookUp, .data = std::move(tables)};
  for (size_t start = kTableEntries; start < step.data.size(); start += kTableEntries) {
    step.given.push_back(static_cast<float>(start));
  }
  return step;
}

PixelStep PickStep(std::vector<float> order, int64_t inputs) {
  order.resize(kMatrixSide);
  return ColorStep(kPixelPick, inputs, 0, std::move(order));
}

PixelStep ColorStep(PixelOp op, int64_t channels, float number, std::vector<float> data) {
  return {op, {static_cast<float>(channels)}, 0, number, std::move(data)};
}

int PixelProgram::MixedChannels() const {
  const auto mixing =
      std::ranges::find_if(steps, [](const PixelStep& step) { return step.op >= kPixelMatrix; });
  return mixing == steps.end() ? 0 : static_cast<int>(mixing->given[0]);
}

bool PixelProgram::HasColorSteps() const {
  return std::ranges::any_of(steps, [](const PixelStep& step) { return step.op > kPixelMatrix; });
}

void PixelProgram::Append(const PixelProgram& later) {
  steps.insert(steps.end(), later.steps.begin(), later.steps.end());
  if (later.channel_axis >= 0) channel_axis = later.channel_axis;
  if (later.tensor) tensor = later.tensor;
}

void PixelProgram::SelectChannels(int64_t first, int64_t count, int step) {
  for (auto each = steps.rbegin(); each != steps.rend(); ++each) {
    if (each->op == kPixelMatrix) {
      each->data = Select(each->data, kMatrixSide, first, count, step);
      each->data.resize(size_t{kMatrixSide} * kMatrixSide);
      return;
    }
    if (each->op > kPixelMatrix) {
      const std::vector<float> all = {0, 1, 2, 3};
      const auto inputs = static_cast<int64_t>(each->given[0]);
      if (each->op == kPixelPick) {
        *each = PickStep(Select(each->data, 1, first, count, step), inputs);
      } else {
        steps.insert(each.base(), PickStep(Select(all, 1, first, count, step), inputs));
      }
      return;
    }
    if (each->given.size() > 1) each->given = Select(each->given, 1, first, count, step);
  }
}

void AppendDequantize(const TensorDesc& from, PixelProgram& program) {
  if (!from.quantization) return;
  program.steps.push_back({kPixelSubtract, {static_cast<float>(from.quantization->zero_point)}});
  program.steps.push_back({kPixelMultiply, {from.quantization->scale}});
}

bool IsRoundedByStore(DataType dtype) {
  return dtype == DataType::kBfloat16 || dtype == DataType::kBool;
}

void AppendRounding(const TensorDesc& to, PixelProgram& program) {
  if (to.dtype == DataType::kFloat16) program.steps.push_back({kPixelHalf});
  if (IsFloat(to.dtype) || IsRoundedByStore(to.dtype)) return;
  if (to.quantization) program.steps.push_back({kPixelDivide, {to.quantization->scale}});
  program.steps.push_back(
      {kPixelRound,
       {static_cast<float>(to.quantization.value_or(Quantization{}).zero_point)},
       static_cast<float>(LowestOf(to.dtype)),
       static_cast<float>(HighestOf(to.dtype))});
}

PixelProgram WithoutLastRounding(PixelProgram program) {
  if (!program.empty() && program.steps.back().op == kPixelRound &&
      program.steps.back().given[0] == 0) {
    program.steps.pop_back();
  }
  return program;
}

PixelProgram WithoutLastHalf(PixelProgram program, DataType stored) {
  if (stored == DataType::kFloat16 && !program.empty() && program.steps.back().op == kPixelHalf) {
    program.steps.pop_back();
  }
  return program;
}

void AppendProgramOptions(const PixelProgram& program, std::vector<Option>& options) {
  int families = 0;
  for (const PixelStep& step : program.steps) families |= kArithmeticSteps | FamilyOf(step.op);
  options.insert(options.end(),
                 {{"STEPS", families},
                  {"CHAIN", ChainOf(program)},
                  {"TENSOR", program.tensor ? static_cast<int>(program.tensor->view.dtype) : 0},
                  {"DENSE_TENSOR", HasDenseTensor(program)}});
}

void AttachProgram(PlanBuilder& builder, const PixelProgram& program, DataType stored, Row& row) {
  if (program.empty()) return;
  constexpr size_t kEntryWords = sizeof(PixelEntry) / sizeof(float);
  const size_t header_words = program.tensor ? sizeof(PixelTensor) / sizeof(float) : 0;
  std::vector<float> table(header_words + (program.steps.size() + 1) * kEntryWords);
  // Each list is aligned for vectors. Kernels may look up a few channels past the last.
  const auto append = [&](const std::vector<float>& numbers, size_t spare) {
    const int64_t start = RoundUp(std::ssize(table), 4);
    table.resize(start + numbers.size() + spare);
    std::ranges::copy(numbers, table.begin() + start);
    return static_cast<int>(start);
  };
  for (size_t i = 0; i < program.steps.size(); ++i) {
    const PixelStep& step = program.steps[i];
    PixelEntry entry{.op = step.op, .lowest = step.lowest, .highest = step.highest};
    if (step.given.size() == 1) {
      entry.given = step.given[0];
    } else {
      entry.given_at = step.given.empty() ? kGivenByTensor : append(step.given, kMostProgramValues);
    }
    if (!step.data.empty()) entry.data_at = append(step.data, 0);
    std::memcpy(&table[header_words + i * kEntryWords], &entry, sizeof(entry));
  }
  row.operands.resize(kRowOperands);
  if (program.tensor) {
    const PixelTensor header = HeaderOf(*program.tensor, stored, row.operands[0]);
    std::memcpy(table.data(), &header, sizeof(header));
    row.operands[kTensorOperand] = Read(program.tensor->view);
  }
  row.operands[kProgramOperand] = builder.Constant(std::move(table));
}

void AddLaunchWithProgram(PlanBuilder& builder, const char* kernel, int group_size,
                          std::vector<Option> options, Row row, const PixelProgram& program,
                          DataType stored) {
  AppendProgramOptions(program, options);
  AttachProgram(builder, program, stored, row);
  builder.AddLaunch(Kernel(kernel, group_size, options), std::move(row));
}

}  // namespace pixmill
