#include "server/ops/checks.h"
#include "server/ops/combine.h"
#include "server/ops/convert.h"
#include "server/ops/operands.h"
#include "server/ops/operators.h"

namespace pixmill {
namespace {

int OutcomesOf(v1::Compare::Relation relation) {
  switch (relation) {
    case v1::Compare::EQUAL:
      return kEqual;
    case v1::Compare::LESS:
      return kLess;
    case v1::Compare::LESS_EQUAL:
      return kLess | kEqual;
    case v1::Compare::GREATER:
      return kGreater;
    case v1::Compare::GREATER_EQUAL:
      return kGreater | kEqual;
    default:
      return kLess | kGreater | kUnordered;
  }
}

StatusOr<TensorDesc> Infer(const v1::Step& step, std::span<const Argument> inputs,
                           const Limits& /*limits*/) {
  for (const Argument& input : inputs) RETURN_IF_ERROR(CheckConvertible(input.desc.dtype));
  RETURN_IF_ERROR(CheckEnum("relation", step.compare().relation()));
  if (step.compare().relation() == v1::Compare::RELATION_UNSPECIFIED) {
    return BadRequest("relation is required");
  }
  ASSIGN_OR_RETURN(const Shape shape, BroadcastShapes(inputs[0].desc.shape, inputs[1].desc.shape));
  return TensorDesc{DataType::kBool, shape};
}

StatusOr<Value> Lower(const v1::Step& step, std::span<Value> inputs, const TensorDesc& output,
                      PlanBuilder& builder) {
  return Combine(builder,
                 {.operation = Elementwise::Operation::kCompare,
                  .outcomes = OutcomesOf(step.compare().relation())},
                 inputs, output);
}

}  // namespace

Operator CompareOperator() {
  return {.reads = Operator::Reads::kNumbers, .infer = Infer, .lower = Lower};
}

}  // namespace pixmill
