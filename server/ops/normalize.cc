#include <algorithm>
#include <cmath>

#include "server/ops/checks.h"
#include "server/ops/operators.h"

namespace pixmill {
namespace {

StatusOr<TensorDesc> Infer(const v1::Step& step, std::span<const Argument> inputs,
                           const Limits& /*limits*/) {
  const v1::Normalize& normalize = step.normalize();
  const TensorDesc& input = inputs[0].desc;
  RETURN_IF_ERROR(CheckComputable(input.dtype));
  const int64_t channels = input.rank() == 0 ? 1 : input.shape.back();
  RETURN_IF_ERROR(CheckPerChannel("mean", normalize.mean_size(), channels));
  RETURN_IF_ERROR(CheckPerChannel("stddev", normalize.stddev_size(), channels));
  if (!std::isfinite(normalize.scale())) return BadRequest("scale must be finite");
  if (!AllFinite(normalize.mean())) return BadRequest("mean must be finite");
  if (!AllFinite(normalize.stddev()) || std::ranges::count(normalize.stddev(), 0.0F) > 0) {
    return BadRequest("stddev must be finite and not 0");
  }
  ASSIGN_OR_RETURN(const DataType dtype, ResultType(normalize.dtype(), DataType::kFloat32));
  if (!IsFloat(dtype))
    return BadRequest("dtype must be FLOAT32, FLOAT16 or BFLOAT16, not ", NameOf(dtype));
  return TensorDesc{dtype, input.shape};
}

StatusOr<Value> Lower(const v1::Step& step, std::span<Value> inputs, const TensorDesc& output,
                      PlanBuilder& builder) {
  const v1::Normalize& normalize = step.normalize();
  PixelProgram program;
  const auto append = [&](PixelOp op, const google::protobuf::RepeatedField<float>& values) {
    if (!values.empty()) program.steps.push_back({op, {values.begin(), values.end()}});
    if (values.size() > 1) program.channel_axis = output.rank() - 1;
  };
  AppendDequantize(inputs[0].desc(), program);
  program.steps.push_back({kPixelMultiply, {normalize.has_scale() ? normalize.scale() : 1}});
  append(kPixelSubtract, normalize.mean());
  append(kPixelDivide, normalize.stddev());
  AppendRounding(output, program);
  inputs[0].Apply(builder, program, output);
  return std::move(inputs[0]);
}

}  // namespace

Operator NormalizeOperator() { return {.infer = Infer, .lower = Lower}; }

}  // namespace pixmill
