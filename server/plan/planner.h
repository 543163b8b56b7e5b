#pragma once

#include <array>
#include <optional>
#include <vector>

#include "server/plan/graph.h"

namespace pixmill {

// Turns a graph into plans. Most graphs are one plan. One is cut where a step cannot be planned
// until earlier ones have run: a Decode of a file that is not on the host, or any use of an Encode.
// If the device finds fault with a file that it decodes, Collect() drops that plan's results, and
// the next plan does the same steps with the host's decoder.
//
//   while (!planner.done()) { plan = planner.Next(traits); run it; planner.Collect(plan); }
class Planner {
 public:
  // `inputs` are in the order of the names given to ResolveGraph().
  Planner(Graph graph, std::vector<Tensor> inputs, const Limits& limits);

  // Without one, the host decodes every file. Next() calls it.
  void set_decoder_choice(DecoderChoice choice) { decoder_choice_ = std::move(choice); }

  bool done() const;
  StatusOr<Plan> Next(const DeviceTraits& traits);
  // Takes the results of the plan that Next() returned last, once it has run.
  Status Collect(const Plan& plan);

  const Graph& graph() const { return graph_; }
  const Tensor& tensor(const Graph::Output& output) const { return slots_[output.tensor].tensor; }
  // The buffer in which the plan that Next() returned last makes the output, or -1.
  BufferId result(const Graph::Output& output) const { return slots_[output.tensor].result; }
  // Whether the size of every output is known, which an Encode's is only once it has run.
  bool sizes_known() const;
  const std::vector<Placement>& placements() const { return placements_; }
  // In the plans whose results were taken.
  int images_decoded(Decoder decoder) const { return images_decoded_[static_cast<int>(decoder)]; }

 private:
  // All that is known of one of the graph's tensors.
  struct Slot {
    // Has no bytes until the plan that makes them is collected.
    Tensor tensor;
    int uses_left = 0;
    int host_uses_left = 0;  // Those among them that read it on the host.
    bool returned = false;
    bool kept = false;
    // Within the current plan.
    std::optional<Value> value;
    bool open_ended = false;
    BufferId result = -1;
  };

  // Over all of the request's plans.
  struct Totals {
    int64_t constant_bytes = 0;
    int64_t codec_bytes = 0;
    int64_t work = 0;
  };

  // What Next() changes.
  struct Checkpoint {
    std::vector<Slot> slots;
    size_t next_node = 0;
    Totals totals;
    size_t placements = 0;
  };

  StatusOr<Plan> Build(const DeviceTraits& traits, DecoderChoice decoder_choice);
  bool HasRoomToSpare(const Plan& plan) const;
  void RewindToDecodeOnHost();
  Value& ValueOf(Slot& slot, PlanBuilder& builder);
  // The input whose contents the step's Infer needs, if any.
  Slot* SlotReadBy(const Graph::Node& node);
  bool CanPlan(const Graph::Node& node);
  Status PlanStep(const Graph::Node& node, Slot& output, PlanBuilder& builder);
  void Export(Slot& slot, bool on_host, bool held, PlanBuilder& builder);
  Status CheckWork(const PlanBuilder& builder) const;
  Status CountCodecBytes(const Buffer& image, int step);
  Status CheckPlan(const Plan& plan);
  Status CheckResponseSize() const;

  Graph graph_;
  Limits limits_;
  std::vector<Slot> slots_;
  size_t next_node_ = 0;
  Totals totals_;
  std::vector<Placement> placements_;
  DecoderChoice decoder_choice_;
  // From before the plan under way, if that decodes on the device.
  std::optional<Checkpoint> checkpoint_;
  std::array<int, 2> images_decoded_{};
};

}  // namespace pixmill
