#include <algorithm>
#include <bit>

#include "kernels/softmax.cl"
#include "server/base/checked.h"
#include "server/ops/convert.h"
#include "server/ops/feature_maps.h"
#include "server/ops/operators.h"
#include "server/plan/axes.h"
#include "server/plan/element_work.h"

namespace pixmill {
namespace {

int AxisOf(const v1::Softmax& softmax) { return softmax.has_axis() ? softmax.axis() : -1; }

StatusOr<TensorDesc> Infer(const v1::Step& step, std::span<const Argument> inputs,
                           const Limits& /*limits*/) {
  const TensorDesc& input = inputs[0].desc;
  RETURN_IF_ERROR(CheckComputable(input.dtype));
  if (const int axis = AxisOf(step.softmax()); axis < -input.rank() || axis >= input.rank()) {
    return BadRequest("axis ", axis, " is not an axis of ", ToString(input.shape));
  }
  return InFloats(input);
}

// Neighbouring work-items read neighbouring values: those of other lines, if there are any.
int LanesFor(int64_t length, int64_t inner) {
  constexpr int64_t kMostLanes = 32;
  const int64_t fewest_turns = inner > 1 ? 256 : 8;
  return static_cast<int>(
      std::bit_floor<uint64_t>(std::clamp<int64_t>(length / fewest_turns, 1, kMostLanes)));
}

StatusOr<Value> Lower(const v1::Step& step, std::span<Value> inputs, const TensorDesc& output,
                      PlanBuilder& builder) {
  if (output.elements() == 0) return Value(output, builder.NewTensor(output.dtype, output.shape));
  const View source = ConvertValue(builder, std::move(inputs[0]), output).Dense(builder);
  const View result = builder.NewTensor(output.dtype, output.shape);
  const int axis = (AxisOf(step.softmax()) + output.rank()) % output.rank();
  const int64_t length = output.shape[axis];
  const int64_t inner = result.strides[axis];
  const int lanes = LanesFor(length, inner);
  const SoftmaxParams params{DivisorOf(inner), length, output.elements() / length,
                             std::countr_zero<unsigned>(lanes), step.softmax().log()};
  const DeviceTraits& traits = builder.traits();
  const int64_t exponential = WorkOfStep(kPixelSigmoid, traits);
  const int64_t per_value = 2 * exponential + 4 * WorkOfConversion(output.dtype, traits) + 8;
  builder.AddLaunch(Kernel("softmax", kSoftmaxGroup,
                           {{"SRC", output.dtype}, {"WIDE", IsWide(output.elements())}}),
                    WithGroupWork(kSoftmaxGroup * (CeilDiv(length, lanes) * per_value +
                                                   (lanes + 1) * exponential),
                                  MakeRow(CeilDiv(params.lines, kSoftmaxGroup / lanes),
                                          {Write(result), Read(source)}, params)));
  return Value(output, result);
}

}  // namespace

Operator SoftmaxOperator() { return {.infer = Infer, .lower = Lower}; }

}  // namespace pixmill
