// The part of Planner that runs the steps of an InTiles once for each tile. All tiles are one plan,
// whose tensors share memory by their lifetimes.
#include <algorithm>

#include "server/base/checked.h"
#include "server/plan/planner.h"
#include "server/plan/runs.h"
#include "server/plan/tile_grid.h"
#include "server/plan/wire_tensor.h"

namespace pixmill {
namespace {

// Bounds the time and the host memory that planning takes.
constexpr int64_t kMostStepsOnTiles = 1 << 16;

// Whether it does the same to each value of its first input, if any other input is one number.
bool TreatsValuesAlike(const v1::Step& step) {
  if (step.has_normalize()) {
    return step.normalize().mean_size() <= 1 && step.normalize().stddev_size() <= 1;
  }
  if (step.has_activation()) return step.activation().slope_size() <= 1;
  return step.has_convert() || step.has_clamp() || step.has_gamma() || step.has_add() ||
         step.has_subtract() || step.has_multiply() || step.has_divide() || step.has_minimum() ||
         step.has_maximum();
}

// What a step that only picks or reorders values makes of its input. Nothing for any other step.
std::optional<TensorDesc> Reindexed(const Graph::Node& node, const TensorDesc& input,
                                    const Limits& limits) {
  const v1::Step& step = *node.step;
  // Python's x[0] is the greatest of one value.
  const bool drops_axes = step.has_max() && step.max().dtype() == v1::Tensor::DATA_TYPE_UNSPECIFIED;
  if (!step.has_transpose() && !step.has_reshape() && !step.has_slice() && !drops_axes) {
    return std::nullopt;
  }
  const Argument argument{input};
  const StatusOr<TensorDesc> output = node.op->infer(step, {&argument, 1}, limits);
  if (!output.ok() || output->rank() == 0 ||
      (drops_axes && output->elements() != input.elements())) {
    return std::nullopt;
  }
  return *output;
}

// Sets the grid's results and pitches. `grown` is the result of a source that is one multiple
// higher and wider.
Status FitToResult(const Shape& result, const Shape& grown, TileGrid& grid) {
  for (TileAxis& axis : grid.axes) {
    if (axis.axis < 0) continue;
    axis.result = result[axis.axis];
    const bool images = &axis == grid.axes.data();
    if (!images) axis.pitch = grown[axis.axis] - axis.result;
    if (images ? axis.result != axis.source : axis.pitch <= 0) {
      return BadRequest("inputs: the result, ", ToString(result), ", cannot be made of tiles: ",
                        images ? "it has other images than the source"
                               : "it does not grow when the source grows by `multiple`");
    }
  }
  return OkStatus();
}

}  // namespace

StatusOr<TensorDesc> Planner::DescribeTiled(size_t step, const Shape& source) {
  const Graph::Node& node = graph_->nodes[step];
  Shape& shape = slots_[node.inputs[1]].tensor.desc.shape;
  const Shape own = std::exchange(shape, source);
  unbounded_ = true;
  Status status;
  for (const size_t each : node.tiled) {
    if (status.ok()) status = PlanNumbered(each, nullptr);
  }
  unbounded_ = false;
  shape = own;
  RETURN_IF_ERROR(status);
  return slots_[node.inputs[0]].tensor.desc;
}

int64_t Planner::PeakOfTiled(size_t step) const {
  std::map<int, int> uses_left;
  int64_t live = 0;
  int64_t peak = 0;
  for (const size_t each : graph_->nodes[step].tiled) {
    const int tensor = graph_->input_count + static_cast<int>(each);
    uses_left[tensor] = slots_[tensor].uses_left;
    live = SaturatingAdd(live, slots_[tensor].tensor.desc.bytes());
    peak = std::max(peak, live);
    for (const int input : graph_->nodes[each].inputs) {
      const auto found = uses_left.find(input);
      if (found != uses_left.end() && --found->second == 0) {
        live -= slots_[input].tensor.desc.bytes();
      }
    }
  }
  return peak;
}

std::vector<size_t> Planner::StepsForEachValue(size_t step, TensorDesc result) const {
  const auto is_number = [&](int input) {
    return input < graph_->input_count && slots_[input].tensor.desc.rank() == 0;
  };
  std::vector<size_t> found;
  int tensor = graph_->input_count + static_cast<int>(step);
  for (size_t next = step + 1; next < graph_->nodes.size(); ++next) {
    const std::span<const int> inputs = ValuesReadBy(next);
    if (std::ranges::count(inputs, tensor) == 0) continue;
    const Graph::Node& node = graph_->nodes[next];
    const Slot& slot = slots_[tensor];
    if (slot.uses_left != 1 || slot.returned || slot.kept || inputs[0] != tensor ||
        node.IsRandom() || node.formulas != nullptr || node.tiled_by) {
      break;
    }
    if (TreatsValuesAlike(*node.step) && std::ranges::all_of(inputs.subspan(1), is_number)) {
      found.push_back(next);
    } else if (const std::optional<TensorDesc> moved = Reindexed(node, result, limits_)) {
      result = *moved;
    } else {
      break;
    }
    tensor = graph_->input_count + static_cast<int>(next);
  }
  return found;
}

StatusOr<Value> Planner::PlanTile(size_t step, Value source, std::span<const size_t> later,
                                  PlanBuilder& builder) {
  const Graph::Node& node = graph_->nodes[step];
  // The steps' uses are counted once, and each tile takes them all.
  for (const size_t each : node.tiled) {
    if (ReadsOnlyShape(each)) continue;
    for (const int input : graph_->nodes[each].inputs) {
      const int maker = input - graph_->input_count;
      if (maker < 0 || graph_->nodes[maker].tiled_by != step) ++slots_[input].uses_left;
    }
  }
  std::vector<int> uses;
  for (const size_t each : node.tiled) uses.push_back(slots_[graph_->input_count + each].uses_left);
  slots_[node.inputs[1]].tensor.desc = source.desc();
  slots_[node.inputs[1]].value = std::move(source);
  for (const size_t each : node.tiled) RETURN_IF_ERROR(PlanNumbered(each, &builder));
  for (size_t i = 0; i < uses.size(); ++i) {
    slots_[graph_->input_count + node.tiled[i]].uses_left = uses[i];
  }

  Value result = *std::exchange(slots_[node.inputs[0]].value, std::nullopt);
  for (const size_t each : later) {
    const Graph::Node& after = graph_->nodes[each];
    Operands operands{.arguments = {{result.desc()}}};
    operands.values.push_back(std::move(result));
    for (const int input : std::span(after.inputs).subspan(1)) {
      operands.arguments.push_back({slots_[input].tensor.desc});
      operands.values.push_back(ValueOf(slots_[input], builder));
      operands.values.back().set_sent(SentTo(after, slots_[input]));
    }
    RETURN_IF_ERROR(AtStep(static_cast<int>(each), after.op_name,
                           Lower(each, *after.step, operands, &builder)));
    result = std::move(operands.values[0]);
  }
  return result;
}

StatusOr<Value> Planner::JoinTiles(size_t step, const TileGrid& grid, const Shape& shape,
                                   std::span<const size_t> later, PlanBuilder& builder) {
  const Graph::Node& node = graph_->nodes[step];
  const auto here = [&](const Status& status) {
    return AtStep(static_cast<int>(step), node.op_name, status);
  };
  Slot& source = slots_[node.inputs[1]];
  builder.BeginStep(static_cast<int>(step), node.op_name);
  ValueOf(source, builder).Strided(builder);
  const Value whole = *source.value;
  // No step may take the whole's bytes on the host for a tile's.
  Tensor own = std::exchange(source.tensor, {});
  std::optional<Value> joined;
  for (int64_t tile = 0; tile < grid.tiles(); ++tile) {
    std::vector<std::pair<int, TileSpan>> spans;
    int64_t rest = tile;
    for (const TileAxis& axis : grid.axes) {
      if (axis.axis >= 0) spans.emplace_back(axis.axis, axis.Span(rest % axis.tiles()));
      rest /= axis.tiles();
    }
    Value part = whole;
    for (const auto& [axis, span] : spans) part.Slice(builder, axis, span.start, span.size);
    ASSIGN_OR_RETURN(Value result, PlanTile(step, std::move(part), later, builder));

    builder.BeginStep(static_cast<int>(step), node.op_name);
    if (!joined) {
      const TensorDesc desc{result.desc().dtype, shape, result.desc().quantization};
      RETURN_IF_ERROR(here(Within("output", CheckSize(desc, limits_))));
      joined.emplace(desc, builder.NewTensor(desc.dtype, shape));
    }
    Value place = *joined;
    bool fills = result.desc().rank() == std::ssize(shape);
    for (const auto& [axis, span] : spans) {
      const int64_t skipped = span.first - span.origin;
      fills = fills && skipped + span.count <= result.desc().shape[axis];
      if (fills) result.Slice(builder, axis, skipped, span.count);
      place.Slice(builder, axis, span.first, span.count);
    }
    if (!fills || result.desc() != place.desc()) {
      return here(BadRequest("the result of a tile does not fill its part of ", ToString(shape),
                             "; the steps need another overlap or multiple"));
    }
    if (result.Strided(builder).strides.back() != 1) result.Dense(builder);
    RecordRuns(builder, {{result.Strided(builder), place.Strided(builder)}}, /*requantize=*/false);
    RETURN_IF_ERROR(here(builder.ReserveConstants(0)));
  }
  source.tensor = std::move(own);
  source.value = whole;
  return *std::move(joined);
}

Status Planner::PlanTiled(size_t step, PlanBuilder* builder) {
  const Graph::Node& node = graph_->nodes[step];
  const auto here = [&](const Status& status) {
    return AtStep(static_cast<int>(step), node.op_name, status);
  };
  const TensorDesc source = slots_[node.inputs[1]].tensor.desc;
  untraced_ = true;
  ASSIGN_OR_RETURN(const TensorDesc result, DescribeTiled(step, source.shape));
  const std::vector<Argument> arguments = {{result}, {source}};
  RETURN_IF_ERROR(here(node.op->infer(*node.step, arguments, limits_).status()));
  std::optional<TileGrid> grid =
      CutIntoTiles(node.step->in_tiles(), source.shape, PeakOfTiled(step), limits_);
  if (!grid || result.elements() == 0) {
    untraced_ = false;
    for (const size_t each : node.tiled) RETURN_IF_ERROR(PlanNumbered(each, builder));
    return OkStatus();
  }

  const std::vector<size_t> later = StepsForEachValue(step, result);
  std::optional<Value> joined;
  if (builder != nullptr) {
    Shape larger = source.shape;
    for (const TileAxis& axis : std::span(grid->axes).subspan(1))
      larger[axis.axis] += axis.multiple;
    ASSIGN_OR_RETURN(const TensorDesc grown, DescribeTiled(step, larger));
    RETURN_IF_ERROR(here(FitToResult(result.shape, grown.shape, *grid)));
    const int64_t steps = std::ssize(node.tiled) + std::ssize(later);
    totals_.steps_on_tiles =
        SaturatingAdd(totals_.steps_on_tiles, SaturatingMultiply(grid->tiles(), steps));
    if (totals_.steps_on_tiles > kMostStepsOnTiles) {
      return here(OverLimit(grid->tiles(), " tiles of ", steps,
                            " steps bring the request over the fixed limit of ", kMostStepsOnTiles,
                            "; fewer tiles need a larger size, or a larger max-device-bytes"));
    }
    const size_t placements = builder->recording().placements.size();
    ASSIGN_OR_RETURN(joined, JoinTiles(step, *grid, result.shape, later, *builder));
    builder->recording().placements.resize(placements);
  }
  untraced_ = false;
  RETURN_IF_ERROR(DescribeTiled(step, source.shape).status());
  if (builder == nullptr) return OkStatus();

  for (const size_t each : node.tiled) {
    if (ReadsOnlyShape(each)) continue;
    for (const int input : graph_->nodes[each].inputs) --slots_[input].uses_left;
  }
  for (const size_t each : later) slots_[graph_->input_count + each].applied_to_tiles = true;
  slots_[node.inputs[0]].tensor.desc = joined->desc();
  slots_[node.inputs[0]].value = std::move(joined);
  return OkStatus();
}

}  // namespace pixmill
