#include "server/engine/batch_sizes.h"

#include <algorithm>

#include "server/base/checked.h"
#include "server/plan/planner.h"

namespace pixmill {
namespace {

// The planner reads files and sizes. Of those in a client's memory it gets copies, as in a run.
StatusOr<Tensor> ToMeasure(const Input& input, Admission::Ticket& ticket) {
  if (input.held != nullptr) return Tensor{.desc = input.held->desc(), .host = input.held->host()};
  Tensor tensor = input.tensor;
  if (!input.span || !tensor.host) return tensor;
  if (tensor.desc.rank() > 1 && tensor.desc.elements() > kMostSentElements) {
    return Tensor{.desc = tensor.desc};
  }
  RETURN_IF_ERROR(ticket.Resize(SaturatingAdd(ticket.bytes(), tensor.host->size())));
  ASSIGN_OR_RETURN(tensor.host, CopyOf(*tensor.host, HostBytes::OnHeap));
  return tensor;
}

}  // namespace

ItemSizes MeasureItem(std::shared_ptr<const Graph> graph, const StatusOr<Inputs>& inputs,
                      const DrawKey& key, const std::vector<int64_t>& largest, const Limits& limits,
                      Admission::Ticket& ticket) {
  const std::vector<int64_t> no_rows(graph->outputs.size());
  if (!inputs.ok()) return {.row_bytes = no_rows};
  ticket.ForceResize(0);
  std::vector<Tensor> tensors;
  for (const Input& input : inputs->all()) {
    StatusOr<Tensor> tensor = ToMeasure(input, ticket);
    if (!tensor.ok()) return {};
    tensors.push_back(*std::move(tensor));
  }
  Planner planner(std::move(graph), std::move(tensors), limits, key);
  planner.set_largest(largest);
  if (!ticket.Resize(ticket.bytes() + planner.BytesToOpenFiles()).ok()) return {};
  const Status status = planner.Measure();
  ItemSizes sizes{planner.sizes_to_pad()};
  if (absl::IsInvalidArgument(status)) sizes.row_bytes = no_rows;
  if (status.ok() && planner.sizes_known()) sizes.row_bytes = planner.output_bytes();
  return sizes;
}

StatusOr<LargestSizes> LargestSizes::For(const Graph& graph, std::vector<int64_t> least) {
  const size_t count = 2 * graph.pads_to_largest.size();
  const auto is_size = [](int64_t size) { return size >= 0 && size <= INT32_MAX; };
  if (!least.empty() && (least.size() != count || !std::ranges::all_of(least, is_size))) {
    return BadRequest("largest needs ", count, " sizes from 0 to ", INT32_MAX,
                      ": two for each step that pads to the largest");
  }
  least.resize(count);
  LargestSizes sizes;
  sizes.least_ = sizes.in_use_ = std::move(least);
  // Each step's are final once those of the steps before it are, and the failures are known.
  sizes.changes_left_ = 2 * std::ssize(graph.pads_to_largest) + 2;
  return sizes;
}

bool LargestSizes::Add(const std::vector<int64_t>& to_pad) {
  if (!found_) found_ = least_;
  bool fits = true;
  for (size_t i = 0; i < to_pad.size(); ++i) {
    (*found_)[i] = std::max((*found_)[i], to_pad[i]);
    fits &= to_pad[i] <= in_use_[i];
  }
  return fits;
}

StatusOr<bool> LargestSizes::Update() {
  std::optional<std::vector<int64_t>> found = std::exchange(found_, std::nullopt);
  if (!found || *found == in_use_) return false;
  if (--changes_left_ < 0) {
    return BadRequest(
        "the largest of the batch cannot be found: which items succeed depends on it");
  }
  in_use_ = *std::move(found);
  return true;
}

}  // namespace pixmill
