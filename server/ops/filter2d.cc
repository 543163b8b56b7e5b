#include "server/ops/image.h"
#include "server/ops/operators.h"
#include "server/ops/stencil.h"

namespace pixmill {
namespace {

StatusOr<TensorDesc> Infer(const v1::Step& step, std::span<const Argument> inputs,
                           const Limits& /*limits*/) {
  const v1::Filter2d& filter = step.filter2d();
  TensorDesc output = inputs[0].desc;
  RETURN_IF_ERROR(CheckComputedImage(output));
  RETURN_IF_ERROR(CheckEnum("border", filter.border()));
  const int width = filter.kernel_width();
  if (width < 1 || width % 2 == 0)
    return BadRequest("kernel_width must be odd and positive, not ", width);
  if (filter.kernel_size() % width != 0 || filter.kernel_size() / width % 2 == 0) {
    return BadRequest("kernel has ", filter.kernel_size(), " values, not an odd number of rows of ",
                      width);
  }
  if (!AllFinite(filter.kernel())) {
    return BadRequest("kernel has a value that is not finite");
  }
  ASSIGN_OR_RETURN(output.dtype, ResultType(filter.dtype(), output.dtype));
  if (output.dtype != inputs[0].desc.dtype) output.quantization.reset();
  return output;
}

StatusOr<Value> Lower(const v1::Step& step, std::span<Value> inputs, const TensorDesc& output,
                      PlanBuilder& builder) {
  const v1::Filter2d& filter = step.filter2d();
  return ApplyStencil(builder, inputs[0],
                      {.width = filter.kernel_width(),
                       .height = filter.kernel_size() / filter.kernel_width(),
                       .weights = {filter.kernel().begin(), filter.kernel().end()},
                       .border = filter.border()},
                      output);
}

}  // namespace

Operator Filter2dOperator() { return {.infer = Infer, .lower = Lower}; }

}  // namespace pixmill
