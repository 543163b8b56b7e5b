#include "tests/support/reference.h"

#include <algorithm>
#include <cmath>

#include "tests/support/op_registry.h"
#include "tests/support/op_request.h"

namespace pixmill::test {

DataType TypeOr(int dtype, DataType fallback) {
  return dtype == 0 ? fallback : static_cast<DataType>(dtype);
}

float Real(const TensorDesc& desc, double stored) {
  const Quantization from = desc.quantization.value_or(Quantization{});
  return static_cast<float>(stored - from.zero_point) * from.scale;
}

double StoreReal(const TensorDesc& desc, double real) {
  if (!desc.quantization) return Stored(desc.dtype, real);
  const float steps = std::nearbyint(static_cast<float>(real) / desc.quantization->scale);
  return Stored(desc.dtype, Stored(kI32, steps) + desc.quantization->zero_point);
}

double Converted(const TensorDesc& from, const TensorDesc& to, double stored) {
  if (from.dtype == to.dtype && from.quantization == to.quantization) return stored;
  return StoreReal(to, from.quantization ? Real(from, stored) : stored);
}

namespace {

StatusOr<Array> ReferenceOfStep(const v1::Step& step, const Inputs& inputs) {
  double carried = 0;
  for (const Array& input : inputs) carried = std::max(carried, input.tolerance);
  const auto op = RegisteredOps().find(step.op_case());
  if (op == RegisteredOps().end() || op->second.reference == nullptr) {
    return absl::UnimplementedError(StrCat(OpName(step.op_case()), " has registered no reference"));
  }
  if (carried > 0 && !op->second.only_moves) {
    return absl::UnimplementedError("the reference cannot compute with inexact values");
  }
  Array output = op->second.reference(step, inputs);
  output.tolerance = std::max(output.tolerance, carried);
  return output;
}

}  // namespace

StatusOr<Array> Reference(const Case& source) {
  ASSIGN_OR_RETURN(const std::unique_ptr<PlannedCase> planned, StartPlanning(source));
  const Graph& graph = planned->planner->graph();
  ItemSteps steps(graph, {});
  RETURN_IF_ERROR(steps.status());
  std::vector<Array> tensors = source.inputs;
  for (size_t step = 0; step < graph.nodes.size(); ++step) {
    Inputs inputs;
    std::vector<Argument> arguments;
    for (const int input : steps.InputsOf(step)) {
      inputs.push_back(tensors[input]);
      arguments.push_back({tensors[input].desc});
    }
    ASSIGN_OR_RETURN(const std::span<const v1::Step> chain, steps.Draw(step, arguments));
    for (const v1::Step& constant : chain) {
      ASSIGN_OR_RETURN(Array output, ReferenceOfStep(constant, inputs));
      inputs = {std::move(output)};
    }
    tensors.push_back(inputs.empty() ? Array{} : std::move(inputs[0]));
    tensors.back().strides.clear();
  }
  return tensors.back();
}

}  // namespace pixmill::test
