#include <algorithm>

#include "kernels/write_numbers.cl"
#include "server/ops/operators.h"
#include "server/plan/motion.h"

namespace pixmill {
namespace {

static_assert(2 * kMaxRank <= kMostWrittenNumbers);

StatusOr<std::vector<int64_t>> NumbersOf(const v1::ShapeOf& shape_of, const TensorDesc& input) {
  if (shape_of.axes_size() > kMaxRank || shape_of.prefix_size() > kMaxRank) {
    return BadRequest("axes and prefix have at most ", kMaxRank, " entries each");
  }
  if (shape_of.divisor() < 0) {
    return BadRequest("divisor must be at least 1, not ", shape_of.divisor());
  }
  Shape sizes = shape_of.axes().empty() ? input.shape : Shape();
  for (const int axis : shape_of.axes()) {
    if (axis < -input.rank() || axis >= input.rank()) {
      return BadRequest("axes: ", axis, " is not an axis of ", ToString(input.shape));
    }
    sizes.push_back(input.shape[axis < 0 ? axis + input.rank() : axis]);
  }
  std::vector<int64_t> numbers(shape_of.prefix().begin(), shape_of.prefix().end());
  for (const int64_t size : sizes) {
    numbers.push_back(size / std::max(shape_of.divisor(), 1) + shape_of.offset());
  }
  return numbers;
}

StatusOr<TensorDesc> Infer(const v1::Step& step, std::span<const Argument> inputs,
                           const Limits& /*limits*/) {
  const v1::ShapeOf& shape_of = step.shape_of();
  ASSIGN_OR_RETURN(const std::vector<int64_t> numbers, NumbersOf(shape_of, inputs[0].desc));
  const bool narrow = shape_of.dtype() == v1::Tensor::INT32;
  if (!narrow && shape_of.dtype() != 0 && shape_of.dtype() != v1::Tensor::INT64) {
    return BadRequest("dtype must be INT64 or INT32");
  }
  if (narrow && std::ranges::any_of(numbers, [](int64_t number) { return number > INT32_MAX; })) {
    return BadRequest("dtype: INT32 cannot hold the sizes of ", ToString(inputs[0].desc.shape));
  }
  if (shape_of.scalar() && numbers.size() != 1) {
    return BadRequest("scalar needs one number, but there are ", numbers.size());
  }
  return TensorDesc{narrow ? DataType::kInt32 : DataType::kInt64,
                    shape_of.scalar() ? Shape() : Shape{std::ssize(numbers)}};
}

StatusOr<Value> Lower(const v1::Step& step, std::span<Value> inputs, const TensorDesc& desc,
                      PlanBuilder& builder) {
  ASSIGN_OR_RETURN(const std::vector<int64_t> numbers,
                   NumbersOf(step.shape_of(), inputs[0].desc()));
  WriteNumbersParams params{.count = static_cast<int>(numbers.size()), .size = SizeOf(desc.dtype)};
  std::ranges::copy(numbers, params.numbers);
  const View output = builder.NewTensor(desc.dtype, desc.shape);
  builder.BufferOf(output).writer_alignment = params.size;
  builder.AddLaunch(Kernel("write_numbers", kMostWrittenNumbers),
                    WithGroupWork(kMostWrittenNumbers,
                                  MakeRow(numbers.empty() ? 0 : 1, {Write(output)}, params)));
  return Value(desc, output);
}

Motion MotionOf(const v1::Step& /*step*/, std::span<const Argument> /*inputs*/,
                const TensorDesc& /*output*/) {
  return Untraceable("gives sizes, not pixels");
}

}  // namespace

Operator ShapeOfOperator() {
  return {.reads = Operator::Reads::kShape, .infer = Infer, .lower = Lower, .motion = MotionOf};
}

}  // namespace pixmill
