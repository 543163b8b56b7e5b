#include "tests/support/random_graph.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "tests/support/op_registry.h"
#include "tests/support/op_request.h"

namespace pixmill::test {
namespace {

constexpr int kMostStarts = 1000;
constexpr int kMostTriesPerStep = 30;

class GraphMaker {
 public:
  GraphMaker(const Pick& pick, const GraphOptions& options) : pick_(pick), options_(options) {
    const bool any = options.every_variant;
    constexpr DataType kTypes[] = {kU8, kI8, kU16, kI16, kI32, kF16, kBf16, kF32};
    constexpr int64_t kChannels[] = {3, 3, 1, 2, 4, 5, 19};
    const TensorDesc image{kTypes[any ? pick(8) : 0],
                           {1 + pick(40), 1 + pick(40), kChannels[any ? pick(7) : 0]}};
    graph_.inputs.push_back(Zeros(image));
    names_.push_back(InputName(0));
    descs_.push_back(image);
  }

  // INVALID_ARGUMENT if the steps before the featured one made a tensor that does not suit it.
  StatusOr<Case> Make(v1::Step::OpCase featured) {
    const int steps = 2 + pick_(5);
    const int position = pick_(steps);
    while (std::ssize(graph_.steps) < position) RETURN_IF_ERROR(AppendAny());
    RETURN_IF_ERROR(Append(featured, /*may_end=*/true));
    while (std::ssize(graph_.steps) < steps && !ended_) RETURN_IF_ERROR(AppendAny());
    return graph_;
  }

 private:
  // Steps that only move values are few, and the ones that fusion does most with.
  Status AppendAny() {
    Status status;
    for (int tries = 0; tries < kMostTriesPerStep; ++tries) {
      const bool must_move = pick_(4) == 0;
      std::vector<v1::Step::OpCase> choices;
      for (const auto& [op_case, op] : RegisteredOps()) {
        if (op.only_moves || !must_move) choices.push_back(op_case);
      }
      status = Append(choices[pick_(static_cast<int>(choices.size()))], /*may_end=*/false);
      if (!absl::IsInvalidArgument(status)) break;
    }
    return status;
  }

  // Changes nothing if it fails.
  Status Append(v1::Step::OpCase op_case, bool may_end) {
    // Mostly a chain, but at times a step reads what another has read.
    const size_t from = names_.size() - (names_.size() > 1 && pick_(8) == 7 ? 2 : 1);
    Case longer = graph_;
    StepDraw draw(pick_, options_, names_, names_[from], descs_[from], longer.inputs);
    const std::string fields = RegisteredOps().at(op_case).draw(draw);
    if (draw.must_be_first() && !graph_.steps.empty()) {
      return absl::InvalidArgumentError("the step must be the first");
    }
    const std::string name = StrCat("s", longer.steps.size());
    longer.steps.push_back(StrCat("name: '", name, "' inputs: ['",
                                  absl::StrJoin(draw.input_names(), "','"), "'] ", OpName(op_case),
                                  " { ", fields, " }"));

    static const DeviceTraits traits = DefaultTraits();
    ASSIGN_OR_RETURN(const std::unique_ptr<PlannedCase> planned, StartPlanning(longer));
    Planner& planner = *planned->planner;
    RETURN_IF_ERROR(planner.Next(traits).status());
    const TensorDesc& output = planner.tensor(planner.graph().outputs.front()).desc;
    const bool ends =
        !planner.sizes_known() || output.rank() < 2 || output.rank() > 4 || output.elements() == 0;
    if (ends && !may_end) return absl::InvalidArgumentError("no step could follow");

    ended_ = ends;
    graph_ = std::move(longer);
    names_.push_back(name);
    descs_.push_back(output);
    return OkStatus();
  }

  const Pick& pick_;
  GraphOptions options_;
  Case graph_;
  // Of the image and each step's output.
  std::vector<std::string> names_;
  std::vector<TensorDesc> descs_;
  bool ended_ = false;
};

}  // namespace

StatusOr<Case> RandomGraph(const Pick& pick, const GraphOptions& options,
                           v1::Step::OpCase featured) {
  for (int starts = 1;; ++starts) {
    StatusOr<Case> graph = GraphMaker(pick, options).Make(featured);
    if (!absl::IsInvalidArgument(graph.status()) || starts == kMostStarts) return graph;
  }
}

}  // namespace pixmill::test
