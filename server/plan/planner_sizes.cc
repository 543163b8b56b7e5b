// The part of Planner that serves a batch whose items must know each other's sizes.
#include <algorithm>

#include "server/plan/padding.h"
#include "server/plan/planner.h"

namespace pixmill {
namespace {

// Of a step that Infer has accepted.
std::pair<int64_t, int64_t> SidesToPad(const v1::Step& step, const Shape& shape) {
  const int64_t rank = std::ssize(shape);
  if (const v1::PadTo& pad = PadToOf(step); pad.has_axis()) {
    return {shape[(pad.axis() + rank) % rank], 0};
  }
  const int64_t rows = rank == 2 || step.layout() == v1::Step::CHW ? rank - 2 : rank - 3;
  return {shape[rows], shape[rows + 1]};
}

}  // namespace

Status Planner::Measure() {
  RETURN_IF_ERROR(steps_.status());
  OpenFiles();
  for (; next_node_ < graph_->nodes.size() && CanPlan(next_node_); ++next_node_) {
    RETURN_IF_ERROR(PlanNext(nullptr));
  }
  return OkStatus();
}

std::vector<int64_t> Planner::sizes_to_pad() const {
  std::vector<int64_t> sizes;
  for (const size_t step : graph_->pads_to_largest) {
    const std::span<const int> inputs = steps_.InputsOf(step);
    const bool ran = step < next_node_ && steps_.Runs(step) && !inputs.empty();
    const auto [first, second] =
        ran ? SidesToPad(steps_.Filled(step), slots_[inputs[0]].tensor.desc.shape)
            : std::pair<int64_t, int64_t>();
    sizes.insert(sizes.end(), {first, second});
  }
  return sizes;
}

std::vector<int64_t> Planner::output_bytes() const {
  std::vector<int64_t> bytes;
  for (const Graph::Output& output : graph_->outputs) bytes.push_back(tensor(output).desc.bytes());
  return bytes;
}

std::span<const v1::Step> Planner::WithLargest(size_t step, std::span<const v1::Step> drawn) {
  const auto found = std::ranges::find(graph_->pads_to_largest, step);
  if (largest_.empty() || drawn.empty() || found == graph_->pads_to_largest.end()) return drawn;
  const int64_t* sizes = &largest_[2 * (found - graph_->pads_to_largest.begin())];
  v1::Step& filled = (replaced_[step] = {drawn[0]})[0];
  v1::PadTo& pad = filled.has_pad_to() ? *filled.mutable_pad_to() : *filled.mutable_pad_mask();
  // A negative size stays, for Infer to refuse.
  const auto raised = [](int32_t own, int64_t largest) {
    return own < 0 ? own : static_cast<int32_t>(std::max<int64_t>(own, largest));
  };
  if (pad.has_axis()) {
    pad.set_size(raised(pad.size(), sizes[0]));
  } else {
    pad.set_height(raised(pad.height(), sizes[0]));
    pad.set_width(raised(pad.width(), sizes[1]));
  }
  return replaced_[step];
}

}  // namespace pixmill
