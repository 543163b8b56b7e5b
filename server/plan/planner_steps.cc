// The part of Planner that turns one step's inputs into its output: the layout, the constant steps
// that run in its place, and the trail that they leave.
#include <algorithm>
#include <numeric>

#include "server/plan/planner.h"
#include "server/plan/tracing.h"
#include "server/plan/wire_tensor.h"

namespace pixmill {
namespace {

// A mask that follows itself doubles its trail each time.
constexpr int64_t kMostLegs = 4096;
// Each mask has the whole trail traced, and copies the steps that it follows, with its own fill.
constexpr int64_t kMostFollowedBytes = 64 << 20;
// For a tensor that takes no memory, so that its strides still fit.
constexpr Limits kOnlyDescribed{.max_tensor_bytes = int64_t{1} << 56};

bool HasChannels(const TensorDesc& desc) { return desc.rank() == 3 || desc.rank() == 4; }

// Whether the step is a resize of which the next step keeps only a window.
bool IsCutAtOnce(const Graph& graph, size_t step) {
  if (!graph.nodes[step].step->has_resize() || step + 1 == graph.nodes.size()) return false;
  const Graph::Node& next = graph.nodes[step + 1];
  return (next.step->has_crop() || next.step->has_random_crop()) && !next.step->has_probability() &&
         next.inputs[0] == graph.input_count + static_cast<int>(step);
}

}  // namespace

bool Planner::ReadsOnlyShape(size_t step) const {
  return graph_->nodes[step].op->reads == Operator::Reads::kShape && steps_.Runs(step);
}

std::span<const int> Planner::ValuesReadBy(size_t step) const {
  const std::span<const int> inputs = steps_.InputsOf(step);
  return graph_->nodes[step].op->follow != nullptr && steps_.Runs(step) ? inputs.first(1) : inputs;
}

void Planner::MoveChannels(size_t step, bool to_end, size_t input, Operands& operands) {
  Value& value = operands.values[input];
  if (!HasChannels(value.desc())) return;
  Shape perm(value.desc().rank());
  std::iota(perm.begin(), perm.end(), 0);
  std::rotate(perm.end() - 3, perm.end() - (to_end ? 2 : 1), perm.end());
  value.Permute(perm);
  operands.arguments[input].desc = value.desc();
  if (!Traces()) return;
  Motion motion = Permuting(perm);
  if (to_end) motion.row_axis = value.desc().rank() - 2;
  int& entry = operands.entries[input];
  entry = trail_.Add(static_cast<int>(step), std::move(motion), {&entry, 1}, value.desc().shape);
}

StatusOr<std::span<const v1::Step>> Planner::ConstantSteps(size_t step, Operands& operands) {
  const Graph::Node& node = graph_->nodes[step];
  if (slots_[graph_->input_count + step].applied_to_tiles) return std::span<const v1::Step>();
  if (node.formulas != nullptr) {
    ASSIGN_OR_RETURN(v1::Step filled, node.formulas->For(operands.arguments));
    const auto own = std::ssize(node.inputs) - node.step->measured_inputs();
    operands.arguments.resize(own);
    operands.entries.resize(own);
    operands.values.erase(operands.values.begin() + own, operands.values.end());
    return WithLargest(step, replaced_[step] = {std::move(filled)});
  }
  ASSIGN_OR_RETURN(const std::span<const v1::Step> drawn, steps_.Draw(step, operands.arguments));
  if (node.op->follow == nullptr || drawn.empty()) return WithLargest(step, drawn);
  ASSIGN_OR_RETURN(const Route route, trail_.RouteTo(*graph_, slots_[node.inputs[1]].entry));
  totals_.followed_legs += std::ssize(route.legs);
  if (totals_.followed_legs > std::max(kMostLegs, limits_.max_steps)) {
    return OverLimit("the masks together follow over ", kMostLegs, " steps, and over max-steps (",
                     limits_.max_steps, ")");
  }
  size_t bytes = trail_.size() * sizeof(Traced) + route.legs.size() * drawn[0].ByteSizeLong();
  for (const Leg& leg : route.legs) bytes += leg.replay != nullptr ? leg.replay->ByteSizeLong() : 0;
  totals_.followed_bytes += static_cast<int64_t>(bytes);
  if (totals_.followed_bytes > kMostFollowedBytes) {
    return OverLimit("the steps that the masks follow come to over the fixed limit of ",
                     kMostFollowedBytes, " bytes");
  }
  ASSIGN_OR_RETURN(replaced_[step], node.op->follow(drawn[0], operands.arguments[0].desc, route));
  return replaced_[step];
}

Status Planner::Lower(size_t step, const v1::Step& constant, Operands& operands,
                      PlanBuilder* builder) {
  auto& [arguments, values, entries] = operands;
  const Operator& op = graph_->operators->at(constant.op_case());
  ASSIGN_OR_RETURN(const TensorDesc output, op.infer(constant, arguments, limits_));
  const Slot& slot = slots_[graph_->input_count + step];
  // The rest of a very thin image is never made. CheckPlan() sees whatever is.
  const bool in_part =
      IsCutAtOnce(*graph_, step) && slot.uses_left == 1 && !slot.returned && !slot.kept;
  RETURN_IF_ERROR(
      Within("output", CheckSize(output, in_part || unbounded_ ? kOnlyDescribed : limits_)));
  Value value(output, View{});
  if (builder != nullptr) {
    if (op.effort != nullptr) Choose(step, op.effort(constant, arguments));
    builder->set_choice(ChoiceAt(step));
    ASSIGN_OR_RETURN(value, op.lower(constant, values, output, *builder));
  }
  if (Traces()) {
    Motion motion = op.motion != nullptr ? op.motion(constant, arguments, output) : Motion{};
    entries = {trail_.Add(static_cast<int>(step), std::move(motion), entries, output.shape)};
  }
  value.set_sent(nullptr);
  values.clear();
  values.push_back(std::move(value));
  arguments.assign(1, {output});
  return OkStatus();
}

Status Planner::Apply(size_t step, Operands& operands, PlanBuilder* builder) {
  const Graph::Node& node = graph_->nodes[step];
  const bool channels_first = node.step->layout() == v1::Step::CHW && steps_.Runs(step);
  for (size_t i = 0; channels_first && i < operands.values.size(); ++i) {
    if (i >= 32 || ((node.op->images >> i) & 1U) == 0) continue;
    if (const TensorDesc& desc = operands.values[i].desc(); desc.rank() > 4) {
      return BadRequest("layout CHW is for [C,H,W] or [N,C,H,W], not ", ToString(desc.shape));
    }
    MoveChannels(step, /*to_end=*/true, i, operands);
  }
  ASSIGN_OR_RETURN(const std::span<const v1::Step> chain, ConstantSteps(step, operands));
  for (const v1::Step& constant : chain) RETURN_IF_ERROR(Lower(step, constant, operands, builder));
  if (channels_first) MoveChannels(step, /*to_end=*/false, 0, operands);
  return OkStatus();
}

std::optional<v1::Report> Planner::report(const v1::RunRequest& request) const {
  if (!request.report_draws() && !request.report_placements()) return std::nullopt;
  v1::Report report;
  if (request.report_draws()) steps_.Describe(*report.mutable_draws());
  if (request.report_placements()) {
    std::vector<int> entries;
    for (const Graph::Output& output : graph_->outputs) {
      entries.push_back(slots_[output.tensor].entry);
    }
    trail_.Describe(*graph_, entries, report);
  }
  return report;
}

}  // namespace pixmill
