#include "server/plan/elementwise.h"

#include <algorithm>
#include <cstdlib>

#include "kernels/elementwise.cl"
#include "kernels/elementwise_long.cl"
#include "server/base/checked.h"
#include "server/plan/element_work.h"

namespace pixmill {
namespace {

using Operation = Elementwise::Operation;

int MathOf(const Elementwise& work) {
  const DataType a = work.a.dtype;
  const DataType b = work.b.dtype;
  if (work.operation == Operation::kCopy || work.operation == Operation::kDivide || IsFloat(a) ||
      IsFloat(b) || work.a_quantization || work.b_quantization) {
    return MATH_FLOAT;
  }
  if (work.operation >= Operation::kMinimum && !work.wrap) return MATH_INT;
  const bool overflows_int = a == DataType::kInt32 || b == DataType::kInt32 ||
                             (work.wrap && work.result == DataType::kInt32) ||
                             (work.operation == Operation::kMultiply && SizeOf(a) + SizeOf(b) > 3);
  return overflows_int ? MATH_LONG : MATH_INT;
}

// An element's share of the wait for memory after each jump to another cache line.
int64_t WorkOfJumps(const Loops& loops) {
  int64_t work = 32;
  for (auto loop = loops.rbegin(); loop != loops.rend(); ++loop) {
    if (std::max(std::abs(loop->a_stride), std::abs(loop->b_stride)) >= kCacheLineBytes)
      return work;
    work /= std::max<int64_t>(loop->count, 1);
  }
  return 0;
}

int64_t WorkOfElement(const Elementwise& work, DataType output, const Loops& loops, int access,
                      const DeviceTraits& traits) {
  const int64_t finding = access == ACCESS_CONTIGUOUS ? 1 : 2 * std::ssize(loops);
  const int64_t second =
      work.operation == Operation::kCopy ? 0 : WorkOfConversion(work.b.dtype, traits);
  return finding + WorkOfJumps(loops) + WorkOfConversion(work.a.dtype, traits) + second +
         WorkOfSteps(work.program, traits) + WorkOfConversion(output, traits);
}

}  // namespace

void ViewAsUnits(View& view) {
  const int size = SizeOf(view.dtype);
  view.dtype = UnitType(std::min(size, 4));
  if (size < 8) return;
  for (int64_t& stride : view.strides) stride *= 2;
  view.offset *= 2;
  view.shape.push_back(2);
  view.strides.push_back(1);
}

bool NeedsWide(const Loops& loops) {
  int64_t reach = 0;
  for (const Loop& loop : loops) {
    reach += (loop.count - 1) * std::max(std::abs(loop.a_stride), std::abs(loop.b_stride));
  }
  return IsWide(reach) || IsWide(TurnsOf(loops));
}

int64_t WorkOfGathering(const Loops& loops) { return 2 * std::ssize(loops) + WorkOfJumps(loops); }

void RecordElementwise(PlanBuilder& builder, Elementwise work, View output) {
  const bool copy = work.operation == Operation::kCopy;
  const ChannelIndex channels = ChannelIndexOf(output.shape, work.program.channel_axis);
  if (copy && work.program.empty() && work.a.dtype == output.dtype) {
    ViewAsUnits(work.a);
    ViewAsUnits(output);
  }
  if (copy) work.b = work.a;
  Loops loops = LoopsOver(work.a, work.b);
  const int a_size = SizeOf(work.a.dtype);
  const int b_size = SizeOf(work.b.dtype);
  if (loops.empty()) loops.push_back({1, a_size, b_size});

  // A chunk that spans two rows is slow, so rows must hold many chunks.
  constexpr int kChunksPerRow = 8;
  int lanes = 16 / std::max({a_size, b_size, SizeOf(output.dtype)});
  const Loop& inner = loops.back();
  const auto holds_chunks = [&](int64_t chunk) {
    return loops.size() == 1 || inner.count >= kChunksPerRow * chunk;
  };
  int access = ACCESS_CONTIGUOUS;
  if (inner.a_stride != a_size || inner.b_stride != b_size || !holds_chunks(lanes)) {
    lanes = 4;
    access = holds_chunks(lanes) ? ACCESS_STRIDED : ACCESS_SHORT_ROWS;
  }

  const Quantization a = work.a_quantization.value_or(Quantization{});
  const Quantization b = work.b_quantization.value_or(Quantization{});
  const ElementwiseParams params{
      .elements = TurnsOf(loops),
      .axes = AxesOf(loops),
      .channels = channels,
      .a_zero = static_cast<float>(a.zero_point),
      .a_scale = a.scale,
      .b_zero = static_cast<float>(b.zero_point),
      .b_scale = b.scale,
      .lowest = static_cast<int>(LowestOf(work.result)),
      .highest = static_cast<int>(HighestOf(work.result)),
      .outcomes = work.outcomes,
  };
  constexpr int kRunsPerGroup = 16;
  const int run = builder.traits().Tuned("elementwise.run");
  const int group = run > 0 ? kRunsPerGroup : builder.traits().Tuned("elementwise.group");
  const int chunks = run > 0 ? run : builder.traits().Tuned("elementwise.chunks");
  const int64_t group_elements = int64_t{group} * chunks * lanes;
  Row row = MakeRow(CeilDiv(params.elements, group_elements),
                    {Write(output), Read(work.a), Read(work.b)}, params);
  row.group_work =
      group_elements * WorkOfElement(work, output.dtype, loops, access, builder.traits());
  AddLaunchWithProgram(builder, "elementwise", group,
                       {{"A", work.a.dtype},
                        {"B", copy ? 0 : static_cast<int>(work.b.dtype)},
                        {"DST", output.dtype},
                        {"OPERATION", work.operation},
                        {"MATH", MathOf(work)},
                        {"WRAP", work.wrap},
                        {"ACCESS", access},
                        {"WIDE", NeedsWide(loops)},
                        {"V", lanes},
                        {"RUN", run},
                        {"CHUNKS", chunks}},
                       std::move(row), work.program, output.dtype);
}

void RecordLongElementwise(PlanBuilder& builder, const Elementwise& work, int64_t lowest,
                           int64_t highest, const View& output) {
  const Loops loops = LoopsOver(work.a, work.b);
  const ElementwiseLongParams params{
      .elements = TurnsOf(loops),
      .axes = AxesOf(loops),
      .lowest = work.wrap ? INT64_MIN : lowest,
      .highest = work.wrap ? INT64_MAX : highest,
      .operation = static_cast<int>(work.operation),
      .outcomes = work.outcomes,
      .wrap = work.wrap,
      .a_type = static_cast<int>(work.a.dtype),
      .b_type = static_cast<int>(work.b.dtype),
      .output_size = SizeOf(output.dtype),
  };
  constexpr int kGroup = 256;
  constexpr int64_t kGroupElements = int64_t{kGroup} * kLongElementsPerItem;
  constexpr int64_t kChoosing = 16;
  builder.AddLaunch(Kernel("elementwise_long", kGroup, {{"WIDE", IsWide(params.elements)}}),
                    WithGroupWork(kGroupElements * (kChoosing + WorkOfGathering(loops)),
                                  MakeRow(CeilDiv(params.elements, kGroupElements),
                                          {Write(output), Read(work.a), Read(work.b)}, params)));
}

}  // namespace pixmill
