#include "server/codec/encode.h"

#include "server/codec/color_profile.h"
#include "server/ops/image.h"
#include "server/ops/jpeg_encoder.h"
#include "server/ops/operators.h"
#include "server/plan/motion.h"
#include "server/plan/source_files.h"

namespace pixmill {
namespace {

using v1::Encode;

codec::Format FormatOf(const Encode& encode) {
  if (encode.format() == Encode::JPEG) return codec::Format::kJpeg;
  if (encode.format() == Encode::AVIF) return codec::Format::kAvif;
  return encode.format() == Encode::WEBP ? codec::Format::kWebp : codec::Format::kPng;
}

codec::Subsampling SubsamplingOf(const Encode& encode) {
  if (encode.subsampling() == Encode::YUV444) return codec::Subsampling::k444;
  return encode.subsampling() == Encode::YUV422 ? codec::Subsampling::k422
                                                : codec::Subsampling::k420;
}

Status CheckOptionsSuitFormat(const Encode& encode) {
  const Encode::Format format =
      encode.format() == Encode::FORMAT_UNSPECIFIED ? Encode::PNG : encode.format();
  const std::string& name = Encode::Format_Name(format);
  if (format == Encode::JPEG) {
    if (encode.lossless()) return BadRequest("lossless is for WEBP and AVIF, not JPEG");
    if (encode.effort() != 0) return BadRequest("effort is not for JPEG; see optimize");
    return OkStatus();
  }
  if (encode.progressive()) return BadRequest("progressive is for JPEG, not ", name);
  if (encode.optimize()) return BadRequest("optimize is for JPEG, not ", name, "; see effort");
  if (encode.subsampling() == Encode::SUBSAMPLING_UNSPECIFIED) return OkStatus();
  if (format != Encode::AVIF) return BadRequest("subsampling is for JPEG and AVIF, not ", name);
  if (encode.lossless() && encode.subsampling() != Encode::YUV444) {
    return BadRequest("subsampling must be YUV444 in a lossless file");
  }
  return OkStatus();
}

codec::Encoding EncodingOf(const Encode& encode) {
  codec::Encoding encoding{.format = FormatOf(encode),
                           .subsampling = SubsamplingOf(encode),
                           .progressive = encode.progressive(),
                           .optimize = encode.optimize(),
                           .lossless = encode.lossless()};
  if (encode.quality() != 0) encoding.quality = encode.quality();
  if (encode.effort() != 0) encoding.effort = encode.effort();
  return encoding;
}

Status AddMetadata(const Encode& encode, std::span<Value> inputs, PlanBuilder& builder,
                   codec::Encoding& encoding) {
  if (inputs.size() <= kSourceFileInput) return OkStatus();
  Value& file = inputs[kSourceFileInput];
  // Decode may have passed an array on.
  if (file.desc().dtype != DataType::kUint8 || file.desc().rank() != 1) return OkStatus();
  ASSIGN_OR_RETURN(codec::Metadata metadata,
                   codec::ReadMetadata(builder.BufferOf(file.Strided(builder)).host.span()));
  if (encode.keep_copyright()) encoding.exif = codec::ExifOfCredits(metadata.exif);
  const size_t needed =
      codec::IsRgbProfile(metadata.profile) ? kRgbProfileInput : kGreyProfileInput;
  if (encode.keep_profile() && inputs.size() > needed) {
    encoding.profile = std::move(metadata.profile);
  }
  // Each reading counts, so that many steps cannot inflate one profile again and again.
  return Within("the file's metadata",
                builder.ReserveConstants(std::ssize(metadata.profile) + std::ssize(metadata.xmp) +
                                         std::ssize(metadata.exif) + std::ssize(encoding.profile)));
}

TensorDesc AsOneImage(const TensorDesc& desc) {
  const ImageShape image(desc.shape);
  return {desc.dtype, {image.height, image.width, image.channels}};
}

StatusOr<TensorDesc> Infer(const v1::Step& step, std::span<const Argument> inputs,
                           const Limits& /*limits*/) {
  const Encode& encode = step.encode();
  const TensorDesc& input = inputs[0].desc;
  RETURN_IF_ERROR(CheckEnum("format", encode.format()));
  RETURN_IF_ERROR(CheckEnum("subsampling", encode.subsampling()));
  RETURN_IF_ERROR(CheckOptionsSuitFormat(encode));
  RETURN_IF_ERROR(CheckImage(input));
  if (ImageShape(input.shape).images != 1) {
    return BadRequest("inputs: a file holds one image, not ", ToString(input.shape));
  }
  RETURN_IF_ERROR(codec::CheckEncodable(EncodingOf(encode), AsOneImage(input)));
  return TensorDesc{DataType::kUint8, {0}};
}

int64_t Effort(const v1::Step& step, std::span<const Argument> inputs) {
  return EffortToEncode(EncodingOf(step.encode()), AsOneImage(inputs[0].desc));
}

StatusOr<Value> Lower(const v1::Step& step, std::span<Value> inputs, const TensorDesc& output,
                      PlanBuilder& builder) {
  codec::Encoding encoding = EncodingOf(step.encode());
  const TensorDesc image = AsOneImage(inputs[0].desc());
  RETURN_IF_ERROR(AddMetadata(step.encode(), inputs, builder, encoding));
  if (!encoding.profile.empty()) RETURN_IF_ERROR(codec::CheckEncodable(encoding, image));
  const codec::Cost cost = codec::EncodeCost(encoding, image);
  // Whoever encodes, since the device may hand the image back.
  builder.AddCodecTime(cost.nanoseconds);
  if (builder.way() == Way::kDevice) {
    ASSIGN_OR_RETURN(View file,
                     RecordJpegEncoder(builder, encoding, image, inputs[0].Dense(builder)));
    return Value(output, std::move(file));
  }
  builder.AddEncoderMemory(cost.bytes);
  const auto encode = [encoding = std::move(encoding), image](
                          const HostBytes& pixels,
                          const HostAllocator& /*allocate*/) -> StatusOr<HostBytes> {
    ASSIGN_OR_RETURN(std::vector<uint8_t> file, codec::Encode(encoding, image, pixels.span()));
    return HostBytes::Adopt(std::move(file));
  };
  return Value(output, builder.AddStageAfter(inputs[0].Whole(builder), encode));
}

}  // namespace

Operator EncodeOperator() {
  // The sizes' place is taken by the source file, which must be on the host just as they are.
  return {.reads = Operator::Reads::kSizes,
          .open_ended = true,
          .infer = Infer,
          .lower = Lower,
          .motion = Packing,
          .effort = Effort,
          .auto_knob = "jpeg_encode.auto"};
}

}  // namespace pixmill
