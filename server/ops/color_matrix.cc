#include "server/ops/image.h"
#include "server/ops/operators.h"

namespace pixmill {
namespace {

constexpr int kMostChannels = 4;

StatusOr<TensorDesc> Infer(const v1::Step& step, std::span<const Argument> inputs,
                           const Limits& /*limits*/) {
  const v1::ColorMatrix& mix = step.color_matrix();
  TensorDesc output = inputs[0].desc;
  RETURN_IF_ERROR(CheckComputedImage(output));
  const int64_t columns = ImageShape(output.shape).channels;
  if (columns > kMostChannels) {
    return BadRequest("inputs: the image is ", ToString(output), ", with over ", kMostChannels,
                      " channels in its last axis");
  }
  const int64_t rows = mix.matrix_size() / columns;
  if (mix.matrix_size() % columns != 0 || rows < 1 || rows > kMostChannels) {
    return BadRequest("matrix has ", mix.matrix_size(), " values, not 1 to ", kMostChannels,
                      " rows of ", columns);
  }
  RETURN_IF_ERROR(CheckPerChannel("offset", mix.offset_size(), rows));
  if (!AllFinite(mix.matrix())) return BadRequest("matrix has a value that is not finite");
  if (!AllFinite(mix.offset())) return BadRequest("offset has a value that is not finite");
  ASSIGN_OR_RETURN(output.dtype, ResultType(mix.dtype(), output.dtype));
  if (output.dtype != inputs[0].desc.dtype) output.quantization.reset();
  if (output.rank() == 2) output.shape.push_back(1);
  output.shape.back() = rows;
  return output;
}

StatusOr<Value> Lower(const v1::Step& step, std::span<Value> inputs, const TensorDesc& output,
                      PlanBuilder& builder) {
  const v1::ColorMatrix& mix = step.color_matrix();
  PixelProgram program;
  AppendDequantize(inputs[0].desc(), program);
  program.steps.push_back(
      MatrixStep({mix.matrix().begin(), mix.matrix().end()},
                 static_cast<int>(ImageShape(inputs[0].desc().shape).channels)));
  if (!mix.offset().empty()) {
    program.steps.push_back({kPixelAdd, {mix.offset().begin(), mix.offset().end()}});
  }
  AppendRounding(output, program);
  MixChannels(builder, inputs[0], std::move(program), output);
  return std::move(inputs[0]);
}

}  // namespace

Operator ColorMatrixOperator() { return {.infer = Infer, .lower = Lower}; }

}  // namespace pixmill
