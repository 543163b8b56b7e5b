// The operators that measure each image on the device, and then adjust its pixels by the result.
#include "server/ops/level_tables.h"
#include "server/ops/operators.h"
#include "server/ops/pixel_reader.h"
#include "server/ops/reduction.h"

namespace pixmill {
namespace {

Value Adjusted(const TensorDesc& desc, const View& source, const Adjustment& adjustment) {
  return ImageValue(desc, [=](PlanBuilder& builder, const Store& store) {
    RecordPixelReading(builder, source, adjustment, store);
  });
}

Value ByTables(PlanBuilder& builder, Value& image, const TableRecipe& recipe) {
  const View& source = image.StridedAsProduced(builder);
  return Adjusted(image.desc(), source,
                  {kAdjustByTables, Read(RecordLevelTables(builder, source, recipe))});
}

// A FLOAT32 for each image and channel; a sum is made a mean.
Operand FoldOfChannels(PlanBuilder& builder, Value& image, FoldKind fold) {
  const ImageShape shape(image.desc().shape);
  const ReducedAxes axes{1U << shape.row_axis | 1U << shape.column_axis,
                         {shape.images, shape.channels},
                         shape.height * shape.width};
  PixelProgram finish;
  if (fold == kFoldSum) finish.steps = {{kPixelDivide, {static_cast<float>(axes.elements)}}};
  Value folded = Reduce(builder, image, axes, fold, finish, {DataType::kFloat32, axes.output});
  return Read(folded.Dense(builder));
}

// Compiles the steps that mix colours into the kernel that will store the image. Brightness,
// contrast, saturation and hue then take the same kernels in any order, and so share launches.
void AllowColorSteps(PlanBuilder& builder, Value& image) {
  const TensorDesc desc = image.desc();
  if (ColorsOf(desc) == 1 || !image.ComputesPixels()) return;
  MixChannels(builder, image, {.steps = {PickStep({0, 1, 2, 3}, desc.shape.back())}}, desc);
}

StatusOr<TensorDesc> InferCounted(const v1::Step& /*step*/, std::span<const Argument> inputs,
                                  const Limits& /*limits*/) {
  RETURN_IF_ERROR(CheckColorImage(inputs[0].desc));
  const ImageShape image(inputs[0].desc.shape);
  RETURN_IF_ERROR(CheckCountable(image.width, image.height));
  return inputs[0].desc;
}

StatusOr<TensorDesc> InferContrast(const v1::Step& step, std::span<const Argument> inputs,
                                   const Limits& limits) {
  RETURN_IF_ERROR(InferEnhanced(step.contrast(), inputs[0].desc).status());
  return InferCounted(step, inputs, limits);
}

StatusOr<Value> LowerContrast(const v1::Step& step, std::span<Value> inputs,
                              const TensorDesc& output, PlanBuilder& builder) {
  const auto factor = static_cast<float>(step.contrast().factor());
  Value& image = inputs[0];
  AllowColorSteps(builder, image);
  const View source = image.StridedAsProduced(builder);
  Value result = IsFloat(output.dtype)
                     ? Adjusted(output, source,
                                {kAdjustByMeans, FoldOfChannels(builder, image, kFoldSum),
                                 builder.Constant(std::vector{factor})})
                     : ByTables(builder, image, {kContrastTable, factor});
  AllowColorSteps(builder, result);
  return result;
}

StatusOr<Value> LowerAutocontrast(const v1::Step& /*step*/, std::span<Value> inputs,
                                  const TensorDesc& output, PlanBuilder& builder) {
  Value& image = inputs[0];
  if (!IsFloat(output.dtype)) return ByTables(builder, image, {kAutocontrastTable});
  const View source = image.StridedAsProduced(builder);
  return Adjusted(output, source,
                  {kAdjustByRanges, FoldOfChannels(builder, image, kFoldMin),
                   FoldOfChannels(builder, image, kFoldMax)});
}

StatusOr<Value> LowerEqualize(const v1::Step& /*step*/, std::span<Value> inputs,
                              const TensorDesc& /*output*/, PlanBuilder& builder) {
  return ByTables(builder, inputs[0], {kEqualizeTable});
}

}  // namespace

Operator ContrastOperator() { return {.infer = InferContrast, .lower = LowerContrast}; }
Operator AutocontrastOperator() { return {.infer = InferCounted, .lower = LowerAutocontrast}; }
Operator EqualizeOperator() { return {.infer = InferCounted, .lower = LowerEqualize}; }

}  // namespace pixmill
