#pragma once

#include <array>
#include <map>
#include <optional>
#include <vector>

#include "server/plan/graph.h"

namespace pixmill {

class PlanCache;

// Turns a graph into plans. Most graphs are one plan. One is cut where a step cannot be planned
// until earlier ones have run: a Decode of a file that is not on the host, or any use of an Encode.
// If the device finds fault with a file that it decodes, Collect() drops that plan's results, and
// the next plan does the same steps with the host's decoder.
//
//   while (!planner.done()) { plan = planner.Next(traits); run it; planner.Collect(plan); }
class Planner {
 public:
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
    BufferId imported = -1;
    BufferId result = -1;
  };

  // A first plan without its inputs' bytes and its decoders' stages, which differ among the
  // requests that it suits.
  struct Draft {
    std::vector<Slot> slots;
    size_t next_node = 0;
    Recording recording;
  };

  // `inputs` are in the order of the names given to ResolveGraph().
  Planner(std::shared_ptr<const Graph> graph, std::vector<Tensor> inputs, const Limits& limits);
  Planner(Graph graph, std::vector<Tensor> inputs, const Limits& limits)
      : Planner(std::make_shared<const Graph>(std::move(graph)), std::move(inputs), limits) {}

  // Without one, the host decodes every file. Next() calls it.
  void set_decoder_choice(DecoderChoice choice) { decoder_choice_ = std::move(choice); }
  void set_draw_key(const DrawKey& key) { draw_key_ = key; }
  // `key` stands for the steps, the limits and the device's traits. `cache` must outlive this.
  void set_cache(PlanCache* cache, std::string key) {
    cache_ = cache;
    cache_key_ = std::move(key);
  }

  bool done() const;
  StatusOr<Plan> Next(const DeviceTraits& traits);
  // Takes the results of the plan that Next() returned last, once it has run.
  Status Collect(const Plan& plan);

  const Graph& graph() const { return *graph_; }
  const Tensor& tensor(const Graph::Output& output) const { return slots_[output.tensor].tensor; }
  // The buffer in which the plan that Next() returned last makes the output, or -1.
  BufferId result(const Graph::Output& output) const { return slots_[output.tensor].result; }
  // Whether the size of every output is known, which an Encode's is only once it has run.
  bool sizes_known() const;
  const std::vector<Placement>& placements() const { return placements_; }
  // In the plans whose results were taken.
  int images_decoded(Decoder decoder) const { return images_decoded_[static_cast<int>(decoder)]; }

 private:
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

  // Gives whether the device is to decode any file that is left.
  bool OpenFiles();
  StatusOr<Plan> Build(const DeviceTraits& traits);
  StatusOr<Recording> RecordSteps(const DeviceTraits& traits);
  Status RecordDecodes(PlanBuilder& builder);
  bool HasRoomToSpare(const Plan& plan) const;
  void RewindToDecodeOnHost();
  Value& ValueOf(Slot& slot, PlanBuilder& builder);
  // The input whose contents the step's Infer needs, if any.
  Slot* SlotReadBy(const Graph::Node& node);
  // Value::sent().
  static const Tensor* SentTo(const Graph::Node& node, const Slot& input);
  bool CanPlan(const Graph::Node& node);
  // With this item's parameters.
  StatusOr<const v1::Step*> StepAt(size_t step);
  Status PlanStep(size_t step, PlanBuilder& builder);
  void Export(Slot& slot, bool on_host, bool held, PlanBuilder& builder);
  Status CheckWork(const PlanBuilder& builder) const;
  Status CountCodecBytes(const Buffer& image, int step);
  Status CheckPlan(const Plan& plan);
  Status CheckResponseSize() const;

  // Nothing if the plan is not to be cached.
  std::optional<std::string> DraftKey() const;
  void SaveDraft(std::string key, const Recording& recording) const;
  Recording Adopt(const Draft& draft);

  std::shared_ptr<const Graph> graph_;
  Limits limits_;
  PlanCache* cache_ = nullptr;
  std::string cache_key_;
  std::vector<Slot> slots_;
  // By step.
  std::map<size_t, StatusOr<std::optional<ImageFile>>> files_;
  DrawKey draw_key_;
  // By step. Operators keep references to these.
  std::map<size_t, v1::Step> drawn_steps_;
  size_t next_node_ = 0;
  // Whether a plan's results have been taken.
  bool started_ = false;
  Totals totals_;
  std::vector<Placement> placements_;
  DecoderChoice decoder_choice_;
  // From before the plan under way, if that decodes on the device.
  std::optional<Checkpoint> checkpoint_;
  std::array<int, 2> images_decoded_{};
};

}  // namespace pixmill
