#include "server/ops/reduction.h"

#include <algorithm>
#include <bit>

#include "kernels/histogram.cl"
#include "kernels/reduce.cl"
#include "server/base/checked.h"
#include "server/plan/axes.h"
#include "server/plan/element_work.h"

namespace pixmill {
namespace {

// A tensor seen as its outputs, and as the elements of one of them.
struct Split {
  View kept;
  View reduced;
  // How many outputs lie side by side after the last reduced axis.
  int64_t inner = 1;
};

// `shape` is the output's, which may leave out axes of size 1 or have more of them.
Split SplitAxes(const View& source, unsigned mask, const Shape& shape) {
  Split split{.kept = source, .reduced = source};
  Shape strides;
  for (size_t axis = 0; axis < source.shape.size(); ++axis) {
    if (source.shape[axis] == 1) continue;
    if ((mask >> axis & 1U) != 0) {
      split.inner = 1;
    } else {
      split.inner *= std::exchange(split.reduced.shape[axis], 1);
      strides.push_back(source.strides[axis]);
    }
  }
  split.kept.shape = shape;
  split.kept.strides.clear();
  const int64_t* stride = strides.data();
  for (const int64_t size : shape) split.kept.strides.push_back(size == 1 ? 0 : *stride++);
  return split;
}

// What a load adds if the innermost loop leaves the cache line with each turn.
int64_t WorkOfJump(const Loops& loops) {
  return !loops.empty() && std::abs(loops.back().a_stride) >= kCacheLineBytes ? 14 : 0;
}

// Of finding and loading one element.
int64_t WorkOfElement(const Split& split, const DeviceTraits& traits) {
  const Loops loops = LoopsOver(split.reduced, split.reduced);
  return 2 * std::ssize(loops) + 2 + WorkOfJump(loops) + WorkOfConversion(split.kept.dtype, traits);
}

// How the elements are dealt out: the kernel's options and parameters of these names.
struct Deal {
  int run = 1;
  int outputs = 1;
  bool packed = false;
  int lanes = 1;
  int turns = 32;
};

// Whether the innermost loop over the view has this stride, and whole pieces of `count` turns.
bool HasPieces(const View& view, int64_t stride, int count, bool may_end_short) {
  const Loops loops = LoopsOver(view, view);
  return count == 1 || (!loops.empty() && loops.back().a_stride == stride &&
                        (loops.back().count % count == 0 || (may_end_short && loops.size() == 1)));
}

// Neighbouring work-items take neighbouring bytes of a dense tensor, several at once if `widely`.
Deal DealOut(const Split& split, FoldKind fold, bool widely) {
  constexpr int kWarp = 32;
  constexpr int kMostChannels = 4;
  constexpr int kFewestForRuns = 256;
  const int64_t elements = ElementCount(split.reduced.shape);
  const int size = SizeOf(split.kept.dtype);
  Deal deal;
  if (widely && split.inner <= kMostChannels && elements >= kFewestForRuns) {
    deal = {.run = 16 / size, .outputs = static_cast<int>(split.inner), .turns = 8};
  } else if (widely && split.inner >= kWarp && split.inner % kMostChannels == 0) {
    deal.outputs = kMostChannels;
  }
  const auto at_most = [](int64_t count, int64_t most) {
    return static_cast<int>(std::bit_ceil<uint64_t>(std::min(count, most)));
  };
  constexpr int64_t kFewestTurns = 4;
  deal.lanes = at_most(CeilDiv(elements, kFewestTurns * deal.run),
                       kReduceGroup / at_most(split.inner / deal.outputs, kWarp));
  if (deal.run * deal.outputs == 1) return deal;
  deal.packed = HasPieces(split.kept, size, deal.outputs, false) &&
                HasPieces(split.reduced, int64_t{size} * deal.outputs, deal.run, true);
  if (deal.packed) return deal;
  // Only a sum of floats shows its order, which the strides must not change.
  if (fold != kFoldSum || !IsFloat(split.kept.dtype)) return DealOut(split, fold, false);
  deal.outputs = 1;
  return deal;
}

struct Folding {
  FoldKind fold = kFoldSum;
  // Whether the result is the extreme's index.
  bool finds = false;
  // Whether the source is the results of parts, which are too few for wide loads to matter.
  bool of_parts = false;
};

void RecordFolds(PlanBuilder& builder, const Split& split, Folding folding, const Store& store) {
  const DataType source = split.kept.dtype;
  const int64_t outputs = ElementCount(split.kept.shape);
  const int64_t elements = ElementCount(split.reduced.shape);
  const Deal deal = DealOut(split, folding.fold, !folding.of_parts && source != DataType::kInt64);
  const int64_t per_turn = int64_t{deal.lanes} * deal.run;
  const int64_t parts = std::max<int64_t>(CeilDiv(elements, per_turn * deal.turns), 1);
  Store own = store;
  if (parts > 1) {
    // Each part's results are a row, so that the next launch reads them as this one writes them.
    const bool in_float = IsFloat(source) && !folding.finds;
    own = {.to = builder.NewTensor(in_float ? DataType::kFloat32 : DataType::kInt64,
                                   {parts, outputs})};
    own.to.shape = split.kept.shape;
    own.to.strides = DenseStrides(split.kept.shape);
  }
  const int side_by_side = kReduceGroup / deal.lanes;
  const bool outputs_first = split.inner > deal.outputs;
  const Loops kept = LoopsOver(split.kept, own.to);
  const ReduceParams params{
      .kept = AxesOf(kept),
      .reduced = AxesOf(LoopsOver(split.reduced, split.reduced)),
      .outputs = outputs,
      .elements = elements,
      .parts = DivisorOf(parts),
      .part_stride = outputs * SizeOf(own.to.dtype),
      .channels = ChannelIndexOf(own.to.shape, own.program.channel_axis),
      .turns = deal.turns,
      .lanes = deal.lanes,
      .lane_shift = outputs_first ? std::countr_zero<unsigned>(side_by_side) : 0,
      .output_shift = outputs_first ? 0 : std::countr_zero<unsigned>(deal.lanes),
  };
  Row row = MakeRow(SaturatingMultiply(parts, CeilDiv(outputs / deal.outputs, side_by_side)),
                    {Write(own.to), Read(split.kept)}, params);
  const DeviceTraits& traits = builder.traits();
  const int64_t terms = std::min<int64_t>(CeilDiv(elements, per_turn), deal.turns) * deal.run;
  row.group_work = int64_t{kReduceGroup} * deal.outputs *
                   (terms * WorkOfElement(split, traits) + 8 + 2 * params.kept.rank +
                    WorkOfJump(kept) + WorkOfSteps(own.program, traits));
  AddLaunchWithProgram(builder, "reduce", kReduceGroup,
                       {{"SRC", source},
                        {"DST", own.to.dtype},
                        {"FOLD", folding.fold},
                        {"FINDS", folding.finds},
                        {"RUN", deal.run},
                        {"OUTPUTS", deal.outputs},
                        {"PACKED", deal.packed},
                        {"WIDE", IsWide(std::max(outputs, elements))}},
                       std::move(row), own.program, own.to.dtype);
  if (parts == 1) return;
  const View rows{own.to.buffer, own.to.dtype, {parts}, {outputs}};
  folding.of_parts = true;
  RecordFolds(builder, {own.to, rows, outputs}, folding, store);
}

Value Fold(PlanBuilder& builder, Value& input, const ReducedAxes& axes, Folding folding,
           const PixelProgram& finish, const TensorDesc& output) {
  if (output.elements() == 0) return {output, builder.NewTensor(output.dtype, output.shape)};
  const Split split = SplitAxes(input.Strided(builder), axes.mask, output.shape);
  const auto record = [=](PlanBuilder& builder, const Store& store) {
    Store finished{store.start, store.to, finish};
    finished.program.Append(store.program);
    RecordFolds(builder, split, folding, finished);
  };
  // A part of the outputs would be folded in another order.
  return {output, Producer{.record = record, .window_axes = 0, .reads_tensor = true}};
}

}  // namespace

StatusOr<ReducedAxes> FindReducedAxes(const google::protobuf::RepeatedField<int32_t>& named,
                                      bool keep, const Shape& shape, bool may_be_empty,
                                      const char* field) {
  const int rank = static_cast<int>(shape.size());
  ReducedAxes axes{.mask = named.empty() ? ~0U : 0};
  for (const int axis : named) {
    if (axis < -rank || axis >= rank) {
      return BadRequest(field, ": ", axis, " is not an axis of ", ToString(shape));
    }
    const unsigned bit = 1U << (axis < 0 ? axis + rank : axis);
    if ((axes.mask & bit) != 0) return BadRequest(field, ": ", axis, " is named twice");
    axes.mask |= bit;
  }
  for (int axis = 0; axis < rank; ++axis) {
    const bool reduced = (axes.mask >> axis & 1U) != 0;
    if (reduced && shape[axis] == 0 && !may_be_empty) {
      return BadRequest(field, ": axis ", axis, " of ", ToString(shape),
                        " has no values to reduce");
    }
    if (reduced) axes.elements = SaturatingMultiply(axes.elements, shape[axis]);
    if (!reduced || keep) axes.output.push_back(reduced ? 1 : shape[axis]);
  }
  return axes;
}

Value Reduce(PlanBuilder& builder, Value& input, const ReducedAxes& axes, FoldKind fold,
             const PixelProgram& finish, const TensorDesc& output) {
  return Fold(builder, input, axes, {fold}, finish, output);
}

Value FindExtreme(PlanBuilder& builder, Value& input, const ReducedAxes& axes, FoldKind fold,
                  const TensorDesc& output) {
  return Fold(builder, input, axes, {.fold = fold, .finds = true}, {}, output);
}

Value CountLevels(PlanBuilder& builder, Value& input, const ReducedAxes& axes) {
  TensorDesc output{DataType::kInt32, axes.output};
  output.shape.push_back(kHistogramBins);
  const int64_t histograms = ElementCount(axes.output);
  if (histograms == 0) return {output, builder.NewTensor(output.dtype, output.shape)};
  const Split split = SplitAxes(input.Strided(builder), axes.mask, axes.output);
  const int64_t parts = CeilDiv(axes.elements, kHistogramPart);
  const View counts = builder.NewTensor(
      output.dtype, parts > 1 ? Shape{histograms, parts, kHistogramBins} : output.shape);
  const HistogramParams params{AxesOf(LoopsOver(split.kept, split.kept)),
                               AxesOf(LoopsOver(split.reduced, split.reduced)), axes.elements,
                               DivisorOf(parts)};
  constexpr int64_t kCounting = 8;
  builder.AddLaunch(
      Kernel("histogram", kHistogramBins, {{"WIDE", IsWide(axes.elements)}}),
      WithGroupWork(std::clamp<int64_t>(axes.elements, kHistogramBins, kHistogramPart) *
                        (kCounting + WorkOfElement(split, builder.traits())),
                    MakeRow(SaturatingMultiply(histograms, parts),
                            {Write(counts), Read(split.kept)}, params)));
  if (parts == 1) return {output, counts};
  const Shape flat = {histograms, kHistogramBins};
  const View totals = builder.NewTensor(output.dtype, output.shape);
  RecordFolds(builder, SplitAxes(counts, 1U << 1, flat), {.of_parts = true},
              {.to = {totals.buffer, totals.dtype, flat, DenseStrides(flat)}});
  return {output, totals};
}

}  // namespace pixmill
