#include <algorithm>
#include <numeric>

#include "server/base/stored_value.h"
#include "server/ops/checks.h"
#include "server/ops/operators.h"
#include "server/plan/elementwise.h"
#include "server/plan/wire_tensor.h"

namespace pixmill {
namespace {

using Operation = Elementwise::Operation;

// An axis shorter than this is taken to be channels, not the one that work-items run along.
constexpr int64_t kShortestRun = 16;

std::pair<Operation, const v1::Arithmetic&> OperationOf(const v1::Step& step) {
  if (step.has_add()) return {Operation::kAdd, step.add()};
  if (step.has_subtract()) return {Operation::kSubtract, step.subtract()};
  if (step.has_multiply()) return {Operation::kMultiply, step.multiply()};
  return {Operation::kAbsDiff, step.abs_diff()};
}

bool IsReal(const TensorDesc& desc) { return IsFloat(desc.dtype) || desc.quantization; }

Shape WithRank(Shape shape, size_t rank) {
  shape.insert(shape.begin(), rank - shape.size(), 1);
  return shape;
}

StatusOr<Shape> Broadcast(const Shape& a, const Shape& b) {
  const size_t rank = std::max(a.size(), b.size());
  Shape shape = WithRank(a, rank);
  const Shape other = WithRank(b, rank);
  for (size_t axis = 0; axis < rank; ++axis) {
    if (shape[axis] == 1) shape[axis] = other[axis];
    if (other[axis] != 1 && other[axis] != shape[axis]) {
      return BadRequest("inputs: shapes ", ToString(a), " and ", ToString(b), " do not broadcast");
    }
  }
  return shape;
}

StatusOr<TensorDesc> Infer(const v1::Step& step, std::span<const Argument> inputs,
                           const Limits& /*limits*/) {
  const v1::Arithmetic& arithmetic = OperationOf(step).second;
  const TensorDesc& a = inputs[0].desc;
  const TensorDesc& b = inputs[1].desc;
  RETURN_IF_ERROR(CheckComputable(a.dtype));
  RETURN_IF_ERROR(CheckComputable(b.dtype));
  RETURN_IF_ERROR(CheckEnum("overflow", arithmetic.overflow()));
  if (a.dtype != b.dtype && arithmetic.dtype() == v1::Tensor::DATA_TYPE_UNSPECIFIED) {
    return BadRequest("dtype is required, since the inputs are ", NameOf(a.dtype), " and ",
                      NameOf(b.dtype));
  }
  TensorDesc output;
  ASSIGN_OR_RETURN(output.dtype, ResultType(arithmetic.dtype(), a.dtype));
  ASSIGN_OR_RETURN(output.shape, Broadcast(a.shape, b.shape));
  if (arithmetic.has_quantization()) {
    ASSIGN_OR_RETURN(output.quantization,
                     ParseQuantization(arithmetic.quantization(), output.dtype));
  } else if ((a.quantization || b.quantization) && !IsFloat(output.dtype)) {
    return BadRequest("quantization is required for an integer result of quantized inputs");
  }
  if (arithmetic.overflow() == v1::Arithmetic::WRAP && (IsReal(a) || IsReal(b) || IsReal(output))) {
    return BadRequest("overflow WRAP is for plain integers, not floats or quantized values");
  }
  return output;
}

// `value` and `constant` as a pointwise step on `value`, if that gives the very same result.
std::optional<Pointwise> AsPointwise(const Elementwise& work, const TensorDesc& value,
                                     const Tensor* constant, bool constant_first,
                                     const TensorDesc& output) {
  if (constant == nullptr || !constant->host || value.shape != output.shape) return std::nullopt;
  const TensorDesc& given = constant->desc;
  const Shape shape = WithRank(given.shape, output.shape.size());
  const int64_t count = given.elements();
  const auto* const axis = std::ranges::find(shape, count);
  const auto is_int32 = [](const TensorDesc& desc) { return desc.dtype == DataType::kInt32; };
  const bool exact_in_float = IsReal(value) || IsReal(given) ||
                              (!work.wrap && !IsFloat(output.dtype) && !is_int32(value) &&
                               !is_int32(given) && !is_int32(output));
  if (count == 0 || (count > 1 && axis == shape.end()) || !exact_in_float) {
    return std::nullopt;
  }

  std::vector<float> values(count);
  for (int64_t i = 0; i < count; ++i) {
    values[i] = static_cast<float>(
        LoadElement(given.dtype, constant->host->data() + i * SizeOf(given.dtype)));
    if (const auto& quantization = given.quantization) {
      values[i] = (values[i] - static_cast<float>(quantization->zero_point)) * quantization->scale;
    }
  }
  Pointwise steps{.channel_axis = count > 1 ? static_cast<int>(axis - shape.begin()) : -1};
  AppendDequantize(value, steps.ops);
  PointKind kind = kPointSubtract;
  if (work.operation == Operation::kAdd) kind = kPointAdd;
  if (work.operation == Operation::kMultiply) kind = kPointMultiply;
  if (work.operation == Operation::kSubtract && constant_first) {
    steps.ops.push_back({kPointMultiply, {-1}});
    kind = kPointAdd;
  }
  steps.ops.push_back({kind, std::move(values)});
  if (work.operation == Operation::kAbsDiff) steps.ops.push_back({kPointAbs});
  AppendRounding(output, steps.ops);
  return steps;
}

View BroadcastTo(const Shape& shape, View view) {
  view.strides.insert(view.strides.begin(), shape.size() - view.shape.size(), 0);
  const Shape own = WithRank(view.shape, shape.size());
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (own[axis] == 1) view.strides[axis] = 0;
  }
  view.shape = shape;
  return view;
}

// The kernel writes densely, so the store's window, flips and permutation move to the inputs.
void Record(PlanBuilder& builder, Elementwise work, const Store& store) {
  const View& to = store.to;
  Shape order(to.shape.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(),
                           [&](int64_t axis) { return std::abs(to.strides[axis]); });
  for (View* input : {&work.a, &work.b}) {
    const View old = *input;
    for (size_t i = 0; i < order.size(); ++i) {
      const int64_t axis = order[i];
      const bool flipped = to.strides[axis] < 0;
      input->shape[i] = to.shape[axis];
      input->strides[i] = flipped ? -old.strides[axis] : old.strides[axis];
      input->offset += (store.start[axis] + (flipped ? to.shape[axis] - 1 : 0)) * old.strides[axis];
    }
  }

  Pointwise later = store.pointwise;
  if (const int axis = later.channel_axis; axis >= 0) {
    if (to.strides[axis] < 0) later.SelectChannels(to.shape[axis] - 1, to.shape[axis], -1);
    work.pointwise.channel_axis = static_cast<int>(std::ranges::find(order, axis) - order.begin());
  }
  work.pointwise.ops.insert(work.pointwise.ops.end(), later.ops.begin(), later.ops.end());
  View output{to.buffer, to.dtype, work.a.shape, DenseStrides(work.a.shape)};
  RecordElementwise(builder, std::move(work), std::move(output));
}

StatusOr<Value> Lower(const v1::Step& step, std::span<Value> inputs, const TensorDesc& output,
                      PlanBuilder& builder) {
  const auto [operation, arithmetic] = OperationOf(step);
  Elementwise work{.operation = operation,
                   .a_quantization = inputs[0].desc().quantization,
                   .b_quantization = inputs[1].desc().quantization,
                   .result = output.dtype,
                   .wrap = arithmetic.overflow() == v1::Arithmetic::WRAP};
  for (const int constant : {1, 0}) {
    Value& value = inputs[1 - constant];
    if (const auto steps =
            AsPointwise(work, value.desc(), inputs[constant].sent(), constant == 0, output)) {
      value.Apply(builder, *steps, output);
      return std::move(value);
    }
  }

  if (IsReal(inputs[0].desc()) || IsReal(inputs[1].desc()) || IsReal(output)) {
    work.result = DataType::kFloat32;
    AppendRounding(output, work.pointwise.ops);
  }
  work.a = BroadcastTo(output.shape, inputs[0].Strided(builder));
  work.b = BroadcastTo(output.shape, inputs[1].Strided(builder));
  int lane_axis = output.rank() - 1;
  while (lane_axis >= 0 && output.shape[lane_axis] < kShortestRun) --lane_axis;
  return Value(output,
               Producer{.record = [work](PlanBuilder& builder,
                                         const Store& store) { Record(builder, work, store); },
                        .lane_axis = lane_axis});
}

}  // namespace

// Add, Subtract, Multiply and AbsDiff.
Operator ArithmeticOperator() {
  return {.min_inputs = 2,
          .max_inputs = 2,
          .reads = Operator::Reads::kNumbers,
          .infer = Infer,
          .lower = Lower};
}

}  // namespace pixmill
