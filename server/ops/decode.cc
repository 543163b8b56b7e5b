#include "server/base/checked.h"
#include "server/codec/codec.h"
#include "server/ops/checks.h"
#include "server/ops/jpeg.h"
#include "server/ops/operators.h"

namespace pixmill {
namespace {

StatusOr<codec::Color> ColorOf(const v1::Decode& decode) {
  switch (decode.color()) {
    case v1::ConvertColor::COLOR_UNSPECIFIED:
    case v1::ConvertColor::RGB:
      return codec::Color::kRgb;
    case v1::ConvertColor::BGR:
      return codec::Color::kBgr;
    case v1::ConvertColor::RGBA:
      return codec::Color::kRgba;
    case v1::ConvertColor::BGRA:
      return codec::Color::kBgra;
    case v1::ConvertColor::GRAY:
      return codec::Color::kGray;
    default:
      return BadRequest("color must be RGB, BGR, RGBA, BGRA or GRAY");
  }
}

StatusOr<codec::ImageInfo> InfoOf(const v1::Decode& decode, const Tensor& file) {
  if (file.desc.dtype != DataType::kUint8 || file.desc.rank() != 1 || !file.host) {
    return BadRequest("inputs: an image file is a rank-1 UINT8 tensor, not ", ToString(file.desc));
  }
  ASSIGN_OR_RETURN(codec::ImageInfo info, codec::ReadInfo(file.host->span()));
  if (decode.ignore_orientation()) info.orientation = 1;
  return info;
}

StatusOr<TensorDesc> Infer(const v1::Step& step, std::span<const Argument> inputs,
                           const Limits& limits) {
  ASSIGN_OR_RETURN(const codec::Color color, ColorOf(step.decode()));
  ASSIGN_OR_RETURN(const DataType dtype, ResultType(step.decode().dtype(), DataType::kUint8));
  if (dtype != DataType::kUint8 && dtype != DataType::kUint16) {
    return BadRequest("dtype must be UINT8 or UINT16, not ", NameOf(dtype));
  }
  ASSIGN_OR_RETURN(const codec::ImageInfo info, InfoOf(step.decode(), *inputs[0].tensor));
  if (SaturatingMultiply(info.width, info.height) > limits.max_image_pixels) {
    return OverLimit("the image is ", info.width, "x", info.height, ", over max-image-pixels (",
                     limits.max_image_pixels, ")");
  }
  TensorDesc output{dtype, {info.height, info.width, codec::ChannelsOf(color)}};
  if (Turn(info.orientation).sideways) std::swap(output.shape[0], output.shape[1]);
  return output;
}

HostStage::Function HostDecoder(codec::Color color, TensorDesc image,
                                const std::optional<Rectangle>& window) {
  if (window) image.shape = {window->height, window->width, image.shape[2]};
  return [=](const HostBytes& file, const HostAllocator& allocate) -> StatusOr<HostBytes> {
    ASSIGN_OR_RETURN(HostBytes pixels, allocate(image.bytes()));
    RETURN_IF_ERROR(
        window ? codec::DecodeJpegWindow(file.span(), *window, color, image.dtype, pixels.span())
               : codec::Decode(file.span(), color, image.dtype, pixels.span()));
    return pixels;
  };
}

StatusOr<Value> Lower(const v1::Step& step, std::span<Value> inputs, const TensorDesc& output,
                      PlanBuilder& builder) {
  ASSIGN_OR_RETURN(const codec::Color color, ColorOf(step.decode()));
  ASSIGN_OR_RETURN(const codec::ImageInfo info, InfoOf(step.decode(), *inputs[0].sent()));
  // Whoever decodes, since the device may hand the file back.
  ASSIGN_OR_RETURN(const int64_t nanoseconds,
                   codec::DecodeNanoseconds(inputs[0].sent()->host->span(), info));
  builder.AddCodecTime(nanoseconds);
  const Turn turn(info.orientation);
  const View file = inputs[0].Whole(builder);
  int64_t effort = 0;
  const auto jpeg = info.format == codec::Format::kJpeg
                        ? codec::ReadBaselineJpeg(inputs[0].sent()->host->span())
                        : std::nullopt;
  if (jpeg && builder.decoder_choice() && SuitsDevice(*jpeg)) effort = EffortOf(*jpeg);
  if (effort > 0 && builder.decoder_choice()(effort) == Decoder::kDevice) {
    return Value(output, RecordJpeg(builder, *jpeg, file, color, turn, output));
  }

  const TensorDesc stored{output.dtype, {info.height, info.width, output.shape[2]}};
  View pixels =
      builder.AddHostDecode(file, stored, effort, HostDecoder(color, stored, std::nullopt));
  // Other kinds of JPEG take memory for the whole image anyway, which must stay counted.
  if (jpeg) builder.OfferWindows(pixels, std::bind_front(HostDecoder, color, stored));
  Value image(stored, std::move(pixels));

  // Turning it upright is a change of index, which the next kernel's loads take care of.
  if (turn.mirror_x) image.Flip(1);
  if (turn.mirror_y) image.Flip(0);
  if (turn.sideways) image.Permute({1, 0, 2});
  return image;
}

}  // namespace

Operator DecodeOperator() {
  return {.reads = Operator::Reads::kFile, .infer = Infer, .lower = Lower};
}

}  // namespace pixmill
