#include <algorithm>
#include <cmath>

#include "kernels/filter2d.cl"
#include "server/ops/image.h"
#include "server/ops/operators.h"

namespace pixmill {
namespace {

constexpr int kTileHeight = 32;
// Enough for kernels up to 21x21.
constexpr int kBoxWords = 5120;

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
  if (!std::ranges::all_of(filter.kernel(), [](float value) { return std::isfinite(value); })) {
    return BadRequest("kernel has a value that is not finite");
  }
  ASSIGN_OR_RETURN(output.dtype, ResultType(filter.dtype(), output.dtype));
  if (output.dtype != inputs[0].desc.dtype) output.quantization.reset();
  return output;
}

StatusOr<Value> Lower(const v1::Step& step, std::span<Value> inputs, const TensorDesc& output,
                      PlanBuilder& builder) {
  const v1::Filter2d& filter = step.filter2d();
  // A quantized image is filtered as real values.
  const Quantization from = inputs[0].desc().quantization.value_or(Quantization{});
  const Quantization to = output.quantization.value_or(Quantization{});
  ASSIGN_OR_RETURN(const auto border_value, StoredPixel(builder, {}, inputs[0].desc()));
  const View source = inputs[0].Strided(builder);
  return ImageValue(output, [=, &filter](PlanBuilder& builder, const Store& store) {
    ImageTarget target(store, output.dtype, kTileHeight);
    target.set_taps(filter.kernel_size(), source.dtype);
    target.set_rows_at_once(kTileHeight / (kImageGroup / kTileWidth));
    const Filter2dParams params{
        .store = target.params(),
        .source = LayoutOf(source),
        .border = filter.border() != 0 ? filter.border() : v1::Sampling::REFLECT_101,
        .kernel_width = filter.kernel_width(),
        .kernel_height = filter.kernel_size() / filter.kernel_width(),
        .source_zero = static_cast<float>(from.zero_point),
        .scale = from.scale / to.scale,
        .output_zero = static_cast<float>(to.zero_point),
    };
    target.Record(
        builder, "filter2d", kImageGroup,
        {{"SRC", source.dtype}, {"BOX_WORDS", FitsSourceBox(source) ? kBoxWords : 0}},
        {Read(source),
         builder.Constant(std::vector<float>(filter.kernel().begin(), filter.kernel().end())),
         builder.Constant(border_value)},
        params);
  });
}

}  // namespace

Operator Filter2dOperator() { return {.infer = Infer, .lower = Lower}; }

}  // namespace pixmill
