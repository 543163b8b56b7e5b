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

// Whether a pixel program, which computes in FLOAT32, gives the very same result.
bool IsExactInFloat(const Elementwise& work, const TensorDesc& a, const TensorDesc& b,
                    const TensorDesc& output) {
  const auto is_int32 = [](const TensorDesc& desc) { return desc.dtype == DataType::kInt32; };
  return IsReal(a) || IsReal(b) ||
         (!work.wrap && !IsFloat(output.dtype) && !is_int32(a) && !is_int32(b) &&
          !is_int32(output));
}

// The operation as steps on `value`. `given` is the other input, as in PixelStep.
PixelProgram ProgramFor(Operation operation, const TensorDesc& value, std::vector<float> given,
                        bool given_first, const TensorDesc& output) {
  PixelProgram program;
  AppendDequantize(value, program);
  PixelOp op = kPixelSubtract;
  if (operation == Operation::kAdd) op = kPixelAdd;
  if (operation == Operation::kMultiply) op = kPixelMultiply;
  if (operation == Operation::kSubtract && given_first) {
    program.steps.push_back({kPixelMultiply, {-1}});
    op = kPixelAdd;
  }
  program.steps.push_back({op, std::move(given)});
  if (operation == Operation::kAbsDiff) program.steps.push_back({kPixelAbs});
  AppendRounding(output, program);
  return program;
}

struct ChannelConstants {
  std::vector<float> values;
  int axis = -1;
};

// If the tensor came with the request, and varies along one axis at most.
std::optional<ChannelConstants> AsConstants(const Tensor* tensor, size_t rank) {
  if (tensor == nullptr || !tensor->host) return std::nullopt;
  const TensorDesc& desc = tensor->desc;
  const Shape shape = WithRank(desc.shape, rank);
  const int64_t count = desc.elements();
  const auto* const axis = std::ranges::find(shape, count);
  if (count == 0 || (count > 1 && axis == shape.end())) return std::nullopt;
  const Quantization quantization = desc.quantization.value_or(Quantization{});
  ChannelConstants constants{.axis = count > 1 ? static_cast<int>(axis - shape.begin()) : -1};
  for (int64_t i = 0; i < count; ++i) {
    const auto stored =
        static_cast<float>(LoadElement(desc.dtype, tensor->host->data() + i * SizeOf(desc.dtype)));
    constants.values.push_back((stored - static_cast<float>(quantization.zero_point)) *
                               quantization.scale);
  }
  return constants;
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

  PixelProgram later = store.program;
  if (const int axis = later.channel_axis; axis >= 0) {
    if (to.strides[axis] < 0) later.SelectChannels(to.shape[axis] - 1, to.shape[axis], -1);
    later.channel_axis = static_cast<int>(std::ranges::find(order, axis) - order.begin());
  }
  work.program.Append(later);
  View output{to.buffer, to.dtype, work.a.shape, DenseStrides(work.a.shape)};
  RecordElementwise(builder, std::move(work), std::move(output));
}

// Makes the operation part of one input's pixel program, if it can, and gives that input.
Value* JoinProgram(PlanBuilder& builder, const Elementwise& work, std::span<Value> inputs,
                   const TensorDesc& output) {
  if (!IsExactInFloat(work, inputs[0].desc(), inputs[1].desc(), output)) return nullptr;
  for (const int given : {1, 0}) {
    Value& value = inputs[1 - given];
    const auto constants = AsConstants(inputs[given].sent(), output.shape.size());
    if (!constants || value.desc().shape != output.shape) continue;
    PixelProgram program =
        ProgramFor(work.operation, value.desc(), constants->values, given == 0, output);
    program.channel_axis = constants->axis;
    value.Apply(builder, program, output);
    return &value;
  }
  for (const int given : {1, 0}) {
    Value& value = inputs[1 - given];
    if (!value.CanReadTensor(output.dtype) || value.desc().shape != output.shape) continue;
    PixelProgram program = ProgramFor(work.operation, value.desc(), {}, given == 0, output);
    program.tensor = {BroadcastTo(output.shape, inputs[given].Strided(builder)),
                      inputs[given].desc().quantization.value_or(Quantization{})};
    value.Apply(builder, program, output);
    return &value;
  }
  return nullptr;
}

StatusOr<Value> Lower(const v1::Step& step, std::span<Value> inputs, const TensorDesc& output,
                      PlanBuilder& builder) {
  const auto [operation, arithmetic] = OperationOf(step);
  Elementwise work{.operation = operation,
                   .a_quantization = inputs[0].desc().quantization,
                   .b_quantization = inputs[1].desc().quantization,
                   .result = output.dtype,
                   .wrap = arithmetic.overflow() == v1::Arithmetic::WRAP};
  if (Value* joined = JoinProgram(builder, work, inputs, output)) return std::move(*joined);

  if (IsReal(inputs[0].desc()) || IsReal(inputs[1].desc()) || IsReal(output)) {
    work.result = DataType::kFloat32;
    AppendRounding(output, work.program);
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

Operator AddOperator() {
  return {.reads = Operator::Reads::kNumbers, .infer = Infer, .lower = Lower};
}
Operator SubtractOperator() { return AddOperator(); }
Operator MultiplyOperator() { return AddOperator(); }
Operator AbsDiffOperator() { return AddOperator(); }

}  // namespace pixmill
