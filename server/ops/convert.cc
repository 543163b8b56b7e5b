#include "server/ops/convert.h"

#include "kernels/convert_int64.cl"
#include "server/base/checked.h"
#include "server/ops/checks.h"
#include "server/ops/operators.h"
#include "server/plan/wire_tensor.h"

namespace pixmill {
namespace {

StatusOr<TensorDesc> Infer(const v1::Step& step, std::span<const Argument> inputs,
                           const Limits& /*limits*/) {
  const v1::Convert& convert = step.convert();
  RETURN_IF_ERROR(CheckConvertible(inputs[0].desc.dtype));
  TensorDesc output{.shape = inputs[0].desc.shape};
  ASSIGN_OR_RETURN(output.dtype, ParseDataType(convert.dtype()));
  RETURN_IF_ERROR(CheckConvertible(output.dtype));
  if (convert.has_quantization()) {
    ASSIGN_OR_RETURN(output.quantization, ParseQuantization(convert.quantization(), output.dtype));
  }
  return output;
}

void ConvertInFloat(PlanBuilder& builder, Value& value, const TensorDesc& output) {
  PixelProgram program;
  AppendDequantize(value.desc(), program);
  AppendRounding(output, program);
  // A value with no steps is taken to be stored as its own type, so even widening needs one.
  if (program.empty()) program.steps.push_back({kPixelMultiply, {1}});
  value.Apply(builder, program, output);
}

// One of the two types is INT64, and neither is quantized.
Value ConvertInt64(PlanBuilder& builder, Value& value, const TensorDesc& output) {
  constexpr int kGroup = 256;
  constexpr int kChunks = 4;
  const View source = value.Dense(builder);
  const View result = builder.NewTensor(output.dtype, output.shape);
  const ConvertInt64Params params{output.elements()};
  builder.AddLaunch(Kernel("convert_int64", kGroup,
                           {{"SRC", source.dtype}, {"DST", output.dtype}, {"CHUNKS", kChunks}}),
                    MakeRow(CeilDiv(params.elements, int64_t{kGroup} * kChunks),
                            {Write(result), Read(source)}, params));
  return {output, result};
}

StatusOr<Value> Lower(const v1::Step& /*step*/, std::span<Value> inputs, const TensorDesc& output,
                      PlanBuilder& builder) {
  return ConvertValue(builder, std::move(inputs[0]), output);
}

}  // namespace

Status CheckConvertible(DataType dtype) {
  if (dtype == DataType::kInt64 || dtype == DataType::kBool) return OkStatus();
  return CheckComputable(dtype);
}

StatusOr<DataType> ConvertibleType(int dtype, DataType fallback) {
  if (dtype == v1::Tensor::DATA_TYPE_UNSPECIFIED) return fallback;
  ASSIGN_OR_RETURN(const DataType parsed, ParseDataType(dtype));
  RETURN_IF_ERROR(CheckConvertible(parsed));
  return parsed;
}

Value ConvertValue(PlanBuilder& builder, Value value, const TensorDesc& output) {
  // Also keeps INT32 out of FLOAT32, which cannot hold it.
  if (value.desc() == output) return value;
  if (value.desc().dtype == DataType::kInt64 || output.dtype == DataType::kInt64) {
    const TensorDesc real{DataType::kFloat32, output.shape};
    if (value.desc().quantization) ConvertInFloat(builder, value, real);
    if (!output.quantization) return ConvertInt64(builder, value, output);
    value = ConvertInt64(builder, value, real);
  }
  ConvertInFloat(builder, value, output);
  return value;
}

Value AsFloat32(PlanBuilder& builder, Value value) {
  const TensorDesc real{DataType::kFloat32, value.desc().shape};
  return ConvertValue(builder, std::move(value), real);
}

Operator ConvertOperator() { return {.infer = Infer, .lower = Lower}; }

}  // namespace pixmill
