// The contract between the planner and an operator.
#pragma once

#include <map>
#include <span>

#include "pixmill/v1/ops.pb.h"
#include "server/base/status.h"
#include "server/plan/value.h"

namespace pixmill {

// One input of a step, as Infer sees it.
struct Argument {
  TensorDesc desc;
  // Its bytes, for the input that Operator::reads names; otherwise null.
  const Tensor* tensor = nullptr;
};

struct Operator {
  // The input whose contents Infer needs. The planner has it on the host, and dense, first.
  enum class Reads {
    kNothing,
    kFile,   // Input 0, wherever it came from.
    kSizes,  // Input 1 if there is one, which must come with the request.
  };

  int min_inputs = 1;
  int max_inputs = 1;
  Reads reads = Reads::kNothing;
  // The output's length is known only after it has run.
  bool open_ended = false;

  // Checks the step and describes its output. The planner adds the step's number to an error.
  StatusOr<TensorDesc> (*infer)(const v1::Step& step, std::span<const Argument> inputs,
                                const Limits& limits) = nullptr;
  // Called only after Infer has accepted the step and the output's size is within limits. It owns
  // `inputs`. It records launches now, or returns a value that will record them when asked.
  StatusOr<Value> (*lower)(const v1::Step& step, std::span<Value> inputs, const TensorDesc& output,
                           PlanBuilder& builder) = nullptr;
};

using Operators = std::map<v1::Step::OpCase, Operator>;

}  // namespace pixmill
