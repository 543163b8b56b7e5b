#include "server/ops/color.h"

#include <cfloat>
#include <cmath>

namespace pixmill {

Status CheckColorType(const TensorDesc& desc) {
  if (IsFloat(desc.dtype) || (desc.dtype == DataType::kUint8 && !desc.quantization)) {
    return OkStatus();
  }
  return BadRequest("inputs: colours are plain UINT8, or floats from 0 to 1, not ", ToString(desc),
                    "; convert it first");
}

Status CheckColorImage(const TensorDesc& desc) {
  RETURN_IF_ERROR(CheckComputedImage(desc));
  RETURN_IF_ERROR(CheckColorType(desc));
  if (ImageShape(desc.shape).channels <= 4) return OkStatus();
  return BadRequest("inputs: the image is ", ToString(desc),
                    ", with over 4 channels in its last axis");
}

StatusOr<TensorDesc> InferColorImage(const v1::Step& /*step*/, std::span<const Argument> inputs,
                                     const Limits& /*limits*/) {
  RETURN_IF_ERROR(CheckColorImage(inputs[0].desc));
  return inputs[0].desc;
}

StatusOr<TensorDesc> InferEnhanced(const v1::Enhancement& enhancement, const TensorDesc& image) {
  RETURN_IF_ERROR(CheckColorImage(image));
  if (!enhancement.has_factor()) return BadRequest("factor is required");
  if (const double factor = enhancement.factor(); factor >= 0 && factor <= FLT_MAX) return image;
  return BadRequest("factor must be 0 or more, and fit FLOAT32, not ", enhancement.factor());
}

int64_t ColorsOf(const TensorDesc& image) { return ImageShape(image.shape).channels < 3 ? 1 : 3; }

std::vector<float> ForColors(const TensorDesc& image, float colors, float alpha) {
  if (ImageShape(image.shape).channels == ColorsOf(image)) return {colors};
  std::vector<float> numbers(ColorsOf(image), colors);
  numbers.push_back(alpha);
  return numbers;
}

void AppendColorClamp(const TensorDesc& image, PixelProgram& program) {
  program.steps.push_back({kPixelMax, ForColors(image, 0, -INFINITY)});
  program.steps.push_back({kPixelMin, ForColors(image, 1, INFINITY)});
}

View WithPackedRows(PlanBuilder& builder, Value& image) {
  return HasPackedRows(image.Strided(builder)) ? image.Strided(builder) : image.Dense(builder);
}

}  // namespace pixmill
