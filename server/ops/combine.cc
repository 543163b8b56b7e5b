#include "server/ops/combine.h"

#include <algorithm>
#include <numeric>

#include "server/ops/convert.h"
#include "server/ops/operands.h"

namespace pixmill {
namespace {

using Operation = Elementwise::Operation;

// An axis shorter than this is taken to be channels, not the one that work-items run along.
constexpr int64_t kShortestRun = 16;

// For the same comparison with its inputs swapped.
int Mirrored(int outcomes) {
  return (outcomes & (kEqual | kUnordered)) | ((outcomes & kLess) != 0 ? kGreater : 0) |
         ((outcomes & kGreater) != 0 ? kLess : 0);
}

bool ComputesInFloat(const Elementwise& work, std::span<const Value> inputs) {
  return work.operation == Operation::kDivide || IsReal(inputs[0].desc()) ||
         IsReal(inputs[1].desc());
}

// Whether a pixel program, which computes in FLOAT32, gives the very same result. `inputs_fit` says
// whether that type holds all their values.
bool IsExactInFloat(const Elementwise& work, std::span<const Value> inputs, bool inputs_fit,
                    DataType result) {
  if (work.operation == Operation::kCompare) return inputs_fit;
  return ComputesInFloat(work, inputs) || (inputs_fit && !work.wrap && !IsFloat(result) &&
                                           FitsFloat32(result) && result != DataType::kBool);
}

// The operation as steps on `value`. `given` is the other input, as in PixelStep.
PixelProgram ProgramFor(const Elementwise& work, const TensorDesc& value, std::vector<float> given,
                        bool given_first, const TensorDesc& output) {
  const Operation operation = work.operation;
  PixelProgram program;
  AppendDequantize(value, program);
  PixelStep step{kPixelSubtract, std::move(given)};
  if (operation == Operation::kAdd) step.op = kPixelAdd;
  if (operation == Operation::kMultiply) step.op = kPixelMultiply;
  if (operation == Operation::kDivide) step.op = kPixelDivide;
  if (operation == Operation::kMinimum) step.op = kPixelMin;
  if (operation == Operation::kMaximum) step.op = kPixelMax;
  if (operation == Operation::kSubtract && given_first) {
    program.steps.push_back({kPixelMultiply, {-1}});
    step.op = kPixelAdd;
  }
  if (operation == Operation::kCompare) {
    step.op = kPixelCompare;
    const int outcomes = given_first ? Mirrored(work.outcomes) : work.outcomes;
    for (const int outcome : {kLess, kEqual, kGreater, kUnordered}) {
      step.data.push_back((outcomes & outcome) != 0 ? 1 : 0);
    }
  }
  program.steps.push_back(std::move(step));
  if (operation == Operation::kAbsDiff) program.steps.push_back({kPixelAbs});
  AppendRounding(output, program);
  return program;
}

// Makes the operation part of one input's pixel program, if it can, and gives that input.
Value* JoinProgram(PlanBuilder& builder, const Elementwise& work, std::span<Value> inputs,
                   const TensorDesc& output) {
  const auto can_join = [&](int given, bool given_fits) {
    const TensorDesc& value = inputs[1 - given].desc();
    return value.shape == output.shape && value.dtype != DataType::kInt64 &&
           (given == 1 || work.operation != Operation::kDivide) &&
           IsExactInFloat(work, inputs, given_fits && FitsFloat32(value.dtype), output.dtype);
  };
  for (const int given : {1, 0}) {
    Value& value = inputs[1 - given];
    const auto constants = AsConstants(inputs[given], output.rank());
    if (!constants || !can_join(given, constants->exact)) continue;
    PixelProgram program = ProgramFor(work, value.desc(), constants->values, given == 0, output);
    program.channel_axis = constants->axis;
    value.Apply(builder, program, output);
    return &value;
  }
  // Of 0 and -0, an extreme is the first input's.
  const bool keeps_order =
      work.operation == Operation::kMinimum || work.operation == Operation::kMaximum;
  for (const int given : {1, 0}) {
    Value& value = inputs[1 - given];
    const TensorDesc& other = inputs[given].desc();
    if (!value.CanReadTensor(output.dtype) || other.dtype == DataType::kInt64 ||
        (given == 0 && keeps_order) || !can_join(given, FitsFloat32(other.dtype))) {
      continue;
    }
    PixelProgram program = ProgramFor(work, value.desc(), {}, given == 0, output);
    program.tensor = {BroadcastTo(output.shape, inputs[given].Strided(builder)),
                      other.quantization.value_or(Quantization{})};
    value.Apply(builder, program, output);
    return &value;
  }
  return nullptr;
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

void SetInputs(PlanBuilder& builder, std::span<Value> inputs, const Shape& shape,
               Elementwise& work) {
  work.a = BroadcastTo(shape, inputs[0].Strided(builder));
  work.b = BroadcastTo(shape, inputs[1].Strided(builder));
  work.a_quantization = inputs[0].desc().quantization;
  work.b_quantization = inputs[1].desc().quantization;
}

Value CombineAsLongs(PlanBuilder& builder, Elementwise work, std::span<Value> inputs,
                     const TensorDesc& output) {
  if (IsReal(inputs[0].desc())) {
    std::swap(inputs[0], inputs[1]);
    work.outcomes = Mirrored(work.outcomes);
  }
  if (inputs[1].desc().quantization) inputs[1] = AsFloat32(builder, std::move(inputs[1]));
  SetInputs(builder, inputs, output.shape, work);
  const TensorDesc whole{IsReal(output) ? DataType::kInt64 : output.dtype, output.shape};
  const View result = builder.NewTensor(whole.dtype, whole.shape);
  RecordLongElementwise(builder, work, LowestOf(whole.dtype), HighestOf(whole.dtype), result);
  return ConvertValue(builder, {whole, result}, output);
}

}  // namespace

Value Combine(PlanBuilder& builder, Elementwise work, std::span<Value> inputs,
              const TensorDesc& output) {
  const bool in_float = ComputesInFloat(work, inputs);
  if (in_float && output.dtype == DataType::kInt64) {
    const TensorDesc real{DataType::kFloat32, output.shape};
    return ConvertValue(builder, Combine(builder, std::move(work), inputs, real), output);
  }
  if (Value* joined = JoinProgram(builder, work, inputs, output)) return std::move(*joined);

  const DataType a = inputs[0].desc().dtype;
  const DataType b = inputs[1].desc().dtype;
  const bool needs_longs =
      in_float ? work.operation == Operation::kCompare && !(FitsFloat32(a) && FitsFloat32(b))
               : a == DataType::kInt64 || b == DataType::kInt64 || output.dtype == DataType::kInt64;
  if (needs_longs) return CombineAsLongs(builder, std::move(work), inputs, output);
  for (Value& input : inputs) {
    if (input.desc().dtype == DataType::kInt64) input = AsFloat32(builder, std::move(input));
  }

  SetInputs(builder, inputs, output.shape, work);
  work.result = output.dtype;
  if (in_float || IsReal(output)) {
    work.result = DataType::kFloat32;
    AppendRounding(output, work.program);
  }
  int lane_axis = output.rank() - 1;
  while (lane_axis >= 0 && output.shape[lane_axis] < kShortestRun) --lane_axis;
  return {output, Producer{.record = [work](PlanBuilder& builder,
                                            const Store& store) { Record(builder, work, store); },
                           .lane_axis = lane_axis}};
}

}  // namespace pixmill
