#include "server/codec/encode.h"
#include "server/ops/image.h"
#include "server/ops/operators.h"
#include "server/plan/motion.h"

namespace pixmill {
namespace {

constexpr int kDefaultQuality = 90;

codec::Format FormatOf(const v1::Encode& encode) {
  if (encode.format() == v1::Encode::JPEG) return codec::Format::kJpeg;
  return encode.format() == v1::Encode::WEBP ? codec::Format::kWebp : codec::Format::kPng;
}

TensorDesc AsOneImage(const TensorDesc& desc) {
  const ImageShape image(desc.shape);
  return {desc.dtype, {image.height, image.width, image.channels}};
}

StatusOr<TensorDesc> Infer(const v1::Step& step, std::span<const Argument> inputs,
                           const Limits& /*limits*/) {
  const v1::Encode& encode = step.encode();
  const TensorDesc& input = inputs[0].desc;
  RETURN_IF_ERROR(CheckEnum("format", encode.format()));
  if (encode.quality() < 0 || encode.quality() > 100) {
    return BadRequest("quality must be 1 to 100, not ", encode.quality());
  }
  RETURN_IF_ERROR(CheckImage(input));
  if (ImageShape(input.shape).images != 1) {
    return BadRequest("inputs: a file holds one image, not ", ToString(input.shape));
  }
  RETURN_IF_ERROR(codec::CheckEncodable(FormatOf(encode), AsOneImage(input)));
  return TensorDesc{DataType::kUint8, {0}};
}

StatusOr<Value> Lower(const v1::Step& step, std::span<Value> inputs, const TensorDesc& output,
                      PlanBuilder& builder) {
  const codec::Format format = FormatOf(step.encode());
  const int quality = step.encode().quality() > 0 ? step.encode().quality() : kDefaultQuality;
  const TensorDesc image = AsOneImage(inputs[0].desc());
  const codec::Cost cost = codec::EncodeCost(format, quality, image);
  builder.AddCodecTime(cost.nanoseconds);
  builder.AddEncoderMemory(cost.bytes);
  const auto encode = [format, quality, image](
                          const HostBytes& pixels,
                          const HostAllocator& /*allocate*/) -> StatusOr<HostBytes> {
    ASSIGN_OR_RETURN(std::vector<uint8_t> file,
                     codec::Encode(format, quality, image, pixels.span()));
    return HostBytes::Adopt(std::move(file));
  };
  return Value(output, builder.AddStageAfter(inputs[0].Whole(builder), encode));
}

}  // namespace

Operator EncodeOperator() {
  return {.open_ended = true, .infer = Infer, .lower = Lower, .motion = Packing};
}

}  // namespace pixmill
