// The contract between the planner and an operator.
#pragma once

#include <map>
#include <span>

#include "pixmill/v1/ops.pb.h"
#include "server/base/status.h"
#include "server/plan/dice.h"
#include "server/plan/value.h"

namespace pixmill {

struct Motion;
struct Route;

// One input of a step, as Infer sees it.
struct Argument {
  TensorDesc desc;
  // Its bytes, for the input of sizes; otherwise null.
  const Tensor* tensor = nullptr;
  // What Operator::open has made of it, if anything.
  const ImageFile* file = nullptr;
};

// An operator sees the contents of no larger input while it is planned.
inline constexpr int64_t kMostSentElements = 64;

struct Operator {
  // The inputs whose contents planning needs. Plans are reused for all inputs that agree in these.
  enum class Reads {
    kNothing,
    kFile,     // Input 0, wherever it came from. The planner has it on the host, and dense, first.
    kSizes,    // Likewise input 1 if there is one, which must come with the request.
    kNumbers,  // Any that happens to be on the host.
    kShape,    // None, and nor do its kernels: Lower gets values that have only a desc().
  };

  int min_inputs = 1;
  int max_inputs = 1;
  // A bit mask: the inputs that Step.layout applies to. The operator only sees channels last.
  unsigned images = 0;
  Reads reads = Reads::kNothing;
  // The output's length is known only after it has run.
  bool open_ended = false;

  // With kFile, this comes first. It gives nothing for an input that is not to be taken as a file.
  StatusOr<std::optional<ImageFile>> (*open)(const v1::Step& step, const Tensor& input,
                                             const Limits& limits) = nullptr;
  // The host memory that `open` takes while it runs.
  int64_t (*bytes_to_open)(const Tensor& input) = nullptr;
  // Checks the step and describes its output. The planner adds the step's number to an error.
  StatusOr<TensorDesc> (*infer)(const v1::Step& step, std::span<const Argument> inputs,
                                const Limits& limits) = nullptr;
  // Called only after Infer has accepted the step and the output's size is within limits. It owns
  // `inputs`. It records launches now, or returns a value that will record them when asked.
  StatusOr<Value> (*lower)(const v1::Step& step, std::span<Value> inputs, const TensorDesc& output,
                           PlanBuilder& builder) = nullptr;
  // Where the pixels of a step that Infer has accepted go (motion.h). Without it, or @in_place in
  // ops.proto, placements are refused.
  Motion (*motion)(const v1::Step& step, std::span<const Argument> inputs,
                   const TensorDesc& output) = nullptr;

  // For an operator that makes random choices of its own. It checks the step, and gives the steps
  // that run in its place for one item. The first reads the inputs, each other the one before, and
  // none at all passes input 0 on. Those are not drawn again, so a step may give itself with its
  // choices filled in; otherwise it needs no Infer or Lower.
  StatusOr<std::vector<v1::Step>> (*draw)(const v1::Step& step, std::span<const Argument> inputs,
                                          Dice& dice) = nullptr;
  // In place of all the other functions: which of its inputs the step passes on.
  StatusOr<int> (*choose)(const v1::Step& step, int inputs, Dice& dice) = nullptr;
  // Likewise: the steps that take input 0 along the route of input 1, whose values are not read.
  StatusOr<std::vector<v1::Step>> (*follow)(const v1::Step& step, const TensorDesc& input,
                                            const Route& route) = nullptr;

  // Offers the device's way, as Offer::effort, between Infer and Lower, which reads the answer in
  // PlanBuilder::way(). An operator that opens a file gives ImageFile::effort instead.
  int64_t (*effort)(const v1::Step& step, std::span<const Argument> inputs) = nullptr;
  // The knob that says whether to time both ways and take the faster, or to keep to the host's.
  // Without one, the device's way is always tried.
  const char* auto_knob = nullptr;
};

using Operators = std::map<v1::Step::OpCase, Operator>;

}  // namespace pixmill
