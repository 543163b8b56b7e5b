#include "server/ops/alpha.h"

#include <algorithm>

namespace pixmill {
namespace {

double OpaqueOf(DataType dtype) {
  return IsFloat(dtype) ? 1 : static_cast<double>(HighestOf(dtype));
}

void AddAlphaStep(PlanBuilder& builder, PixelOp op, Value& image) {
  const TensorDesc desc = image.desc();
  PixelProgram program;
  program.steps.push_back(
      ColorStep(op, desc.shape.back(), static_cast<float>(OpaqueOf(desc.dtype))));
  AppendRounding(desc, program);
  MixChannels(builder, image, std::move(program), desc);
}

v1::Sampling WithPremultipliedBorder(v1::Sampling sampling, const TensorDesc& image) {
  Doubles& border = *sampling.mutable_border_value();
  if (border.empty()) return sampling;
  const int colors = static_cast<int>(image.shape.back()) - 1;
  const double first = border[0];
  border.Resize(colors + 1, first);
  const double share = std::clamp(border[colors] / OpaqueOf(image.dtype), 0.0, 1.0);
  for (int i = 0; i < colors; ++i) border[i] *= share;
  return sampling;
}

}  // namespace

bool WeighsAlpha(bool premultiply_alpha, const TensorDesc& image) {
  const int64_t channels = ImageShape(image.shape).channels;
  return premultiply_alpha && (channels == 2 || channels == 4);
}

Status CheckAlphaType(bool premultiply_alpha, const TensorDesc& image) {
  const bool is_unsigned = image.dtype == DataType::kUint8 || image.dtype == DataType::kUint16;
  if (!WeighsAlpha(premultiply_alpha, image) || IsFloat(image.dtype) ||
      (is_unsigned && !image.quantization)) {
    return OkStatus();
  }
  return BadRequest("premultiply_alpha takes plain UINT8 or UINT16, or floats, not ",
                    ToString(image));
}

void Premultiply(PlanBuilder& builder, Value& image) {
  AddAlphaStep(builder, kPixelPremultiply, image);
}

void Unpremultiply(PlanBuilder& builder, Value& image) {
  AddAlphaStep(builder, kPixelUnpremultiply, image);
}

StatusOr<Value> SampleWithAlpha(PlanBuilder& builder, bool premultiply_alpha, Value& image,
                                const v1::Sampling& sampling,
                                absl::FunctionRef<StatusOr<Value>(const v1::Sampling&)> sample) {
  if (!WeighsAlpha(premultiply_alpha, image.desc()) ||
      sampling.interpolation() == v1::Sampling::NEAREST) {
    return sample(sampling);
  }
  Premultiply(builder, image);
  ASSIGN_OR_RETURN(Value result, sample(WithPremultipliedBorder(sampling, image.desc())));
  Unpremultiply(builder, result);
  return result;
}

}  // namespace pixmill
