#pragma once

#include <map>
#include <optional>
#include <vector>

#include "server/plan/graph.h"
#include "server/plan/item_steps.h"
#include "server/plan/trail.h"

namespace pixmill {

class PlanCache;
struct TileGrid;

// Turns a graph into plans. Most graphs are one plan. One is cut where a step cannot be planned
// until earlier ones have run: a Decode of a file that is not on the host, or any use of an Encode.
// If an attempt on the device fails (way.h), Collect() drops that plan's results, and the next plan
// does the same steps the host's way.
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
    // In the trail, if the graph is traced.
    int entry = 0;
    // Whether its step has been applied to the tiles of an earlier one, and is left to pass them
    // on.
    bool applied_to_tiles = false;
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
    Trail trail;
    // Those that its key does not hold, since they are made as the steps are planned.
    std::vector<Choice> choices;
  };

  // `inputs` are in the order of the names given to ResolveGraph().
  Planner(std::shared_ptr<const Graph> graph, std::vector<Tensor> inputs, const Limits& limits,
          const DrawKey& key = {});
  Planner(Graph graph, std::vector<Tensor> inputs, const Limits& limits, const DrawKey& key = {})
      : Planner(std::make_shared<const Graph>(std::move(graph)), std::move(inputs), limits, key) {}

  // Without one, every step goes the host's way. Next() calls it.
  void set_way_chooser(WayChooser chooser) { way_chooser_ = std::move(chooser); }
  // `key` stands for the steps, the limits and the device's traits. `cache` must outlive this.
  void set_cache(PlanCache* cache, std::string key) {
    cache_ = cache;
    cache_key_ = std::move(key);
  }

  // What the steps that pad to the largest take for it, in the form of sizes_to_pad().
  void set_largest(std::vector<int64_t> sizes) { largest_ = std::move(sizes); }
  // In place of Next(): only describes the tensors, as far as that needs no step to have run. The
  // inputs need bytes only if they are files or sizes.
  Status Measure();
  // Two for each of Graph::pads_to_largest: its input's height and width, or its one size and 0.
  // Both are 0 for a step that is skipped, or has not been reached.
  std::vector<int64_t> sizes_to_pad() const;
  // Of each output, once sizes_known().
  std::vector<int64_t> output_bytes() const;

  bool done() const;
  // The host memory that Next() takes, while it runs, to open files.
  int64_t BytesToOpenFiles() const;
  StatusOr<Plan> Next(const DeviceTraits& traits);
  // Takes the results of the plan that Next() returned last, once it has run.
  Status Collect(const Plan& plan);
  // Known once its launches have run. If so, its later host stages need not.
  static bool AnyAttemptFailed(const Plan& plan);

  const Graph& graph() const { return *graph_; }
  const Tensor& tensor(const Graph::Output& output) const { return slots_[output.tensor].tensor; }
  // The buffer in which the plan that Next() returned last makes the output, or -1.
  BufferId result(const Graph::Output& output) const { return slots_[output.tensor].result; }
  // Whether the size of every output is known, which an Encode's is only once it has run.
  bool sizes_known() const;
  const std::vector<Placement>& placements() const { return placements_; }
  // Once done().
  int files_read(Way way) const;
  int files_written(Way way) const;
  // Likewise: the parts that the request asks for, or nothing.
  std::optional<v1::Report> report(const v1::RunRequest& request) const;

 private:
  // Over all of the request's plans.
  struct Totals {
    int64_t constant_bytes = 0;
    int64_t codec_bytes = 0;
    int64_t work = 0;
    int64_t followed_legs = 0;
    int64_t followed_bytes = 0;
    int64_t steps_on_tiles = 0;
  };

  // What Next() changes.
  struct Checkpoint {
    std::vector<Slot> slots;
    size_t next_node = 0;
    Totals totals;
    size_t placements = 0;
    Trail trail;
  };

  // A step's inputs, and then the result of each constant step that runs in its place.
  struct Operands {
    std::vector<Argument> arguments;
    std::vector<Value> values;
    absl::InlinedVector<int, 2> entries;
  };

  // Null unless the step reads a file that is at hand and not open yet.
  const Tensor* FileToOpen(size_t step) const;
  void OpenFiles();
  StatusOr<Plan> Build(const DeviceTraits& traits);
  StatusOr<Recording> RecordSteps(const DeviceTraits& traits);
  Status RecordDecodes(PlanBuilder& builder);
  Value& ValueOf(Slot& slot, PlanBuilder& builder);
  // The input whose contents the step's Infer needs, if any.
  Slot* SlotReadBy(size_t step);
  // Value::sent().
  static const Tensor* SentTo(const Graph::Node& node, const Slot& input);
  bool CanPlan(size_t step);
  // Without a builder, this and the functions below only describe the step's output.
  Status PlanNext(PlanBuilder* builder);
  // PlanStep(), with the step's number on its buffers and errors.
  Status PlanNumbered(size_t step, PlanBuilder* builder);
  Status PlanStep(size_t step, PlanBuilder* builder);
  bool ReadsOnlyShape(size_t step) const;
  // ItemSteps::InputsOf(), without an image that is only followed.
  std::span<const int> ValuesReadBy(size_t step) const;
  // Leaves the step's output as the first of `operands`.
  Status Apply(size_t step, Operands& operands, PlanBuilder* builder);
  void MoveChannels(size_t step, bool to_end, size_t input, Operands& operands);
  // The step itself, or those that run in its place.
  StatusOr<std::span<const v1::Step>> ConstantSteps(size_t step, Operands& operands);
  std::span<const v1::Step> WithLargest(size_t step, std::span<const v1::Step> drawn);
  Status Lower(size_t step, const v1::Step& constant, Operands& operands, PlanBuilder* builder);
  void Export(Slot& slot, bool on_host, bool held, PlanBuilder& builder);
  Status CheckWork(const PlanBuilder& builder) const;
  Status CountCodecBytes(const Buffer& image, int step);
  Status CheckPlan(const Plan& plan);
  Status CheckResponseSize() const;

  // Plans the steps that have waited for an InTiles, whole or in tiles.
  Status PlanTiled(size_t step, PlanBuilder* builder);
  // Describes them for a source of this shape, and gives their result.
  StatusOr<TensorDesc> DescribeTiled(size_t step, const Shape& source);
  // The most bytes that their tensors, as last described, take at once.
  int64_t PeakOfTiled(size_t step) const;
  // Later steps that change each value of the InTiles' result alike, and so can run on its tiles.
  std::vector<size_t> StepsForEachValue(size_t step, TensorDesc result) const;
  StatusOr<Value> JoinTiles(size_t step, const TileGrid& grid, const Shape& shape,
                            std::span<const size_t> later, PlanBuilder& builder);
  StatusOr<Value> PlanTile(size_t step, Value source, std::span<const size_t> later,
                           PlanBuilder& builder);
  bool Traces() const { return graph_->is_traced && !untraced_; }

  // Asks the chooser, unless the step has its choice already.
  Choice Choose(size_t step, int64_t effort);
  Choice ChoiceAt(size_t step) const;
  // Whether any step that is left may go the device's way.
  bool MayAttempt() const;
  bool HasRoomToSpare(const Plan& plan) const;
  void FallBack();

  // Nothing if the plan is not to be cached.
  std::optional<std::string> DraftKey() const;
  // If there is none, leaves `key` as the one to save it under.
  std::shared_ptr<const Draft> FindDraft(std::string& key);
  // Whether this request's held inputs have all that the draft takes as derived from them.
  bool HasDerivedTensors(const Draft& draft) const;
  void SaveDraft(std::string key, const Recording& recording) const;
  Recording Adopt(const Draft& draft);

  std::shared_ptr<const Graph> graph_;
  Limits limits_;
  PlanCache* cache_ = nullptr;
  std::string cache_key_;
  std::vector<Slot> slots_;
  // By step.
  std::map<size_t, StatusOr<std::optional<ImageFile>>> files_;
  ItemSteps steps_;
  Trail trail_;
  // While tiles are tried or planned, since only the whole image has a placement.
  bool untraced_ = false;
  // While steps are described that may never run on the whole image.
  bool unbounded_ = false;
  // By step, what a mask takes, or the step with its sizes. Operators keep references to these.
  std::map<size_t, std::vector<v1::Step>> replaced_;
  std::vector<int64_t> largest_;
  size_t next_node_ = 0;
  // Whether a plan's results have been taken.
  bool started_ = false;
  Totals totals_;
  std::vector<Placement> placements_;
  WayChooser way_chooser_;
  absl::InlinedVector<Choice, 2> choices_;
  // From before the plan under way, if that may have attempts.
  std::optional<Checkpoint> checkpoint_;
};

}  // namespace pixmill
