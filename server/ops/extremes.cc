#include <array>

#include "server/ops/combine.h"
#include "server/ops/convert.h"
#include "server/ops/operators.h"
#include "server/ops/reduction.h"
#include "server/plan/motion.h"

namespace pixmill {
namespace {

FoldKind FoldOf(const v1::Step& step) {
  return step.has_min() || step.has_argmin() ? kFoldMin : kFoldMax;
}

const v1::Reduction& ReductionOf(const v1::Step& step) {
  return step.has_min() ? step.min() : step.max();
}

StatusOr<TensorDesc> InferExtreme(const v1::Step& step, std::span<const Argument> inputs,
                                  const Limits& /*limits*/) {
  const TensorDesc& input = inputs[0].desc;
  RETURN_IF_ERROR(CheckConvertible(input.dtype));
  ASSIGN_OR_RETURN(const ReducedAxes axes, CheckReduction(ReductionOf(step), input.shape));
  ASSIGN_OR_RETURN(const DataType dtype, ConvertibleType(ReductionOf(step).dtype(), input.dtype));
  return TensorDesc{dtype, axes.output, dtype == input.dtype ? input.quantization : std::nullopt};
}

StatusOr<Value> LowerExtreme(const v1::Step& step, std::span<Value> inputs,
                             const TensorDesc& output, PlanBuilder& builder) {
  Value& value = inputs[0];
  ASSIGN_OR_RETURN(const ReducedAxes axes, CheckReduction(ReductionOf(step), value.desc().shape));
  if (axes.elements == 1) {
    value.Reshape(builder, output.shape);
  } else {
    const TensorDesc stored{value.desc().dtype, output.shape, value.desc().quantization};
    value = Reduce(builder, value, axes, FoldOf(step), {}, stored);
  }
  return ConvertValue(builder, std::move(value), output);
}

const v1::ArgReduction& SearchOf(const v1::Step& step) {
  return step.has_argmin() ? step.argmin() : step.argmax();
}

StatusOr<ReducedAxes> SearchedAxes(const v1::ArgReduction& search, const Shape& shape, bool keep) {
  google::protobuf::RepeatedField<int32_t> named;
  if (search.has_axis()) named.Add(search.axis());
  return FindReducedAxes(named, keep, shape, false, "axis");
}

StatusOr<TensorDesc> InferIndex(const v1::Step& step, std::span<const Argument> inputs,
                                const Limits& /*limits*/) {
  const v1::ArgReduction& search = SearchOf(step);
  RETURN_IF_ERROR(CheckConvertible(inputs[0].desc.dtype));
  ASSIGN_OR_RETURN(const ReducedAxes axes,
                   SearchedAxes(search, inputs[0].desc.shape, search.keep_axes()));
  ASSIGN_OR_RETURN(const DataType dtype, ConvertibleType(search.dtype(), DataType::kInt64));
  if (axes.elements > UINT32_MAX) {
    return OverLimit("axis: ", axes.elements, " values are over the 2^32 - 1 that can be searched");
  }
  if (IsFloat(dtype) || axes.elements - 1 > HighestOf(dtype)) {
    return BadRequest("dtype must be an integer type that holds ", axes.elements - 1, ", not ",
                      NameOf(dtype));
  }
  return TensorDesc{dtype, axes.output};
}

StatusOr<Value> LowerIndex(const v1::Step& step, std::span<Value> inputs, const TensorDesc& output,
                           PlanBuilder& builder) {
  Value& value = inputs[0];
  const TensorDesc input = value.desc();
  ASSIGN_OR_RETURN(const ReducedAxes axes, SearchedAxes(SearchOf(step), input.shape, true));
  if (input.dtype != DataType::kInt64) {
    return FindExtreme(builder, value, axes, FoldOf(step), output);
  }
  // An INT64 leaves no room for its index beside it, so find the extreme and then where it is.
  Value extreme = Reduce(builder, value, axes, FoldOf(step), {}, {input.dtype, axes.output});
  std::array pair = {std::move(value), std::move(extreme)};
  Value found =
      Combine(builder, {.operation = Elementwise::Operation::kCompare, .outcomes = kEqual}, pair,
              {DataType::kBool, input.shape});
  return FindExtreme(builder, found, axes, kFoldMax, output);
}

Motion MotionOf(const v1::Step& step, std::span<const Argument> inputs, const TensorDesc& output) {
  const TensorDesc& input = inputs[0].desc;
  const StatusOr<ReducedAxes> axes = step.has_min() || step.has_max()
                                         ? CheckReduction(ReductionOf(step), input.shape)
                                         : SearchedAxes(SearchOf(step), input.shape, true);
  return Reducing(input.rank(), axes->mask, output.rank() == input.rank());
}

}  // namespace

Operator MinOperator() {
  return {.infer = InferExtreme, .lower = LowerExtreme, .motion = MotionOf};
}
Operator MaxOperator() { return MinOperator(); }
Operator ArgminOperator() { return {.infer = InferIndex, .lower = LowerIndex, .motion = MotionOf}; }
Operator ArgmaxOperator() { return ArgminOperator(); }

}  // namespace pixmill
