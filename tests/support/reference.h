// What proto/pixmill/v1/ops.proto says that a graph gives, worked out naively on the host by the
// references that the operators register, and the rules about values that those share.
#pragma once

#include <optional>
#include <vector>

#include "pixmill/v1/ops.pb.h"
#include "server/base/status.h"
#include "tests/support/op_tester.h"

namespace pixmill::test {

using Inputs = std::vector<Array>;

// The last step's output, with the contract's tolerance. The case must be valid, have no Decode or
// Encode, and only move values once a step has made them inexact. Random steps take the daemon's
// draws for the seed 0.
StatusOr<Array> Reference(const Case& source);

// For a field that may be unset.
DataType TypeOr(int dtype, DataType fallback);

template <typename Message>
std::optional<Quantization> QuantizationIn(const Message& message) {
  if (!message.has_quantization()) return std::nullopt;
  return Quantization{message.quantization().scale(), message.quantization().zero_point()};
}

float Real(const TensorDesc& desc, double stored);
// Quantizes, rounds and saturates.
double StoreReal(const TensorDesc& desc, double real);
// As Convert does.
double Converted(const TensorDesc& from, const TensorDesc& to, double stored);

}  // namespace pixmill::test
