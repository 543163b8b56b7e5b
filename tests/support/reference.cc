#include "tests/support/reference.h"

#include <algorithm>
#include <cmath>
#include <map>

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

StatusOr<Array> Reference(const Case& source) {
  ASSIGN_OR_RETURN(const v1::RunRequest request, RequestOf(source));
  std::map<std::string, Array> named;
  for (size_t i = 0; i < source.inputs.size(); ++i) named[InputName(i)] = source.inputs[i];
  Array last;
  for (const v1::Step& step : request.steps()) {
    Inputs inputs;
    for (const std::string& name : step.inputs()) inputs.push_back(named.at(name));
    if (inputs.empty()) inputs.push_back(last);
    double carried = 0;
    for (const Array& input : inputs) carried = std::max(carried, input.tolerance);
    const auto op = RegisteredOps().find(step.op_case());
    if (op == RegisteredOps().end() || op->second.reference == nullptr) {
      return absl::UnimplementedError(
          StrCat(OpName(step.op_case()), " has registered no reference"));
    }
    if (carried > 0 && !op->second.only_moves) {
      return absl::UnimplementedError("the reference cannot compute with inexact values");
    }
    last = op->second.reference(step, inputs);
    last.tolerance = std::max(last.tolerance, carried);
    if (!step.name().empty()) named[step.name()] = last;
  }
  return last;
}

}  // namespace pixmill::test
