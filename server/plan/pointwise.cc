#include "server/plan/pointwise.h"

#include <bit>
#include <cstring>

namespace pixmill {

void Pointwise::SelectChannels(int64_t first, int64_t count, int step) {
  for (PointOp& op : ops) {
    if (op.values.size() == 1) continue;
    std::vector<float> selected(count);
    for (int64_t i = 0; i < count; ++i) selected[i] = op.values[first + i * step];
    op.values = std::move(selected);
  }
}

void AppendDequantize(const TensorDesc& from, std::vector<PointOp>& ops) {
  if (!from.quantization) return;
  ops.push_back({kPointSubtract, {static_cast<float>(from.quantization->zero_point)}});
  ops.push_back({kPointMultiply, {from.quantization->scale}});
}

bool IsRoundedByStore(DataType dtype) {
  return dtype == DataType::kBfloat16 || dtype == DataType::kBool;
}

void AppendRounding(const TensorDesc& to, std::vector<PointOp>& ops) {
  if (to.dtype == DataType::kFloat16) ops.push_back({kPointHalf});
  if (IsFloat(to.dtype) || IsRoundedByStore(to.dtype)) return;
  if (to.quantization) ops.push_back({kPointDivide, {to.quantization->scale}});
  ops.push_back({kPointRound,
                 {static_cast<float>(to.quantization.value_or(Quantization{}).zero_point)},
                 static_cast<float>(LowestOf(to.dtype)),
                 static_cast<float>(HighestOf(to.dtype))});
}

Operand PointwiseTable(PlanBuilder& builder, const Pointwise& pointwise) {
  if (pointwise.empty()) return {};
  constexpr size_t kEntryWords = sizeof(PointEntry) / sizeof(uint32_t);
  // The entries, one of zeros to end them, and then the per-channel values.
  std::vector<uint32_t> words((pointwise.ops.size() + 1) * kEntryWords);
  for (size_t i = 0; i < pointwise.ops.size(); ++i) {
    const PointOp& op = pointwise.ops[i];
    PointEntry entry{.kind = op.kind, .lowest = op.lowest, .highest = op.highest};
    if (op.values.size() == 1) {
      entry.value = op.values[0];
    } else {
      entry.values_at = static_cast<int>(words.size());
      for (const float value : op.values) words.push_back(std::bit_cast<uint32_t>(value));
    }
    std::memcpy(&words[i * kEntryWords], &entry, sizeof(entry));
  }
  return builder.Constant(std::move(words));
}

}  // namespace pixmill
