#include "server/base/checked.h"
#include "server/codec/codec.h"
#include "server/ops/checks.h"
#include "server/ops/decode_like_pillow.h"
#include "server/ops/decoded_colors.h"
#include "server/ops/jpeg.h"
#include "server/ops/operators.h"
#include "server/plan/motion.h"

namespace pixmill {
namespace {

StatusOr<codec::Color> ColorOf(const v1::Decode& decode) {
  if (decode.stored()) {
    // Clients fill in the defaults.
    const bool unset = (decode.color() == 0 || decode.color() == v1::ConvertColor::RGB) &&
                       (decode.dtype() == 0 || decode.dtype() == v1::Tensor::UINT8);
    if (unset) return codec::Color::kStored;
    return BadRequest("stored gives the file's own channels and type; leave color and dtype unset");
  }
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

bool MayBeFile(const TensorDesc& desc) {
  return desc.dtype == DataType::kUint8 && desc.rank() == 1;
}

HostStage::Function HostDecoder(const codec::ImageInfo& info, const DecodedColors& colors,
                                codec::Damage damage, const DecodeTarget& target) {
  const bool whole = target.window.width == info.width && target.window.height == info.height;
  return [whole, color = colors.source_color, tables = colors.through_tables(), damage,
          window = target.window, image = TensorDesc{target.pixels.dtype, target.pixels.shape}](
             const HostBytes& file, const HostAllocator& allocate) -> StatusOr<HostBytes> {
    ASSIGN_OR_RETURN(HostBytes pixels, allocate(image.bytes()));
    if (tables) {
      RETURN_IF_ERROR(codec::DecodeThroughTables(file.span(), image.dtype, pixels.span(), damage));
      return pixels;
    }
    RETURN_IF_ERROR(whole ? codec::Decode(file.span(), color, image.dtype, pixels.span(), damage)
                          : codec::DecodeJpegWindow(file.span(), window, color, image.dtype,
                                                    pixels.span(), damage));
    return pixels;
  };
}

StatusOr<std::optional<ImageFile>> Open(const v1::Step& step, const Tensor& input,
                                        const Limits& limits) {
  const v1::Decode& decode = step.decode();
  ASSIGN_OR_RETURN(codec::Color color, ColorOf(decode));
  ASSIGN_OR_RETURN(const DataType dtype, ResultType(decode.dtype(), DataType::kUint8));
  if (dtype != DataType::kUint8 && dtype != DataType::kUint16) {
    return BadRequest("dtype must be UINT8 or UINT16, not ", NameOf(dtype));
  }
  RETURN_IF_ERROR(CheckColorFields(decode));
  if (decode.like_pillow()) RETURN_IF_ERROR(CheckLikePillow(decode));
  if (!MayBeFile(input.desc)) {
    if (decode.pass_arrays()) return std::optional<ImageFile>();
    return BadRequest("inputs: an image file is a rank-1 UINT8 tensor, not ", ToString(input.desc));
  }
  std::optional<codec::BaselineJpeg> jpeg;
  ASSIGN_OR_RETURN(const codec::ImageInfo info, codec::ReadInfo(input.host->span(), &jpeg));
  if (SaturatingMultiply(info.width, info.height) > limits.max_image_pixels) {
    return OverLimit("the image is ", info.width, "x", info.height, ", over max-image-pixels (",
                     limits.max_image_pixels, ")");
  }
  // So that the device can decode it.
  if (jpeg && decode.stored())
    color = info.stored_channels == 1 ? codec::Color::kGray : codec::Color::kRgb;
  const codec::Damage damage = decode.lenient() ? codec::Damage::kAccept : codec::Damage::kRefuse;
  const codec::Bytes bytes = input.host->span();
  ASSIGN_OR_RETURN(DecodedColors colors, DecodedColorsOf(decode, color, dtype, bytes, info));
  const bool tables = colors.through_tables();
  ASSIGN_OR_RETURN(
      const codec::Cost cost,
      tables ? codec::CostThroughTables(bytes, info, colors.source_dtype, damage)
             : codec::DecodeCost(bytes, info, colors.source_color, colors.source_dtype, damage));

  ImageFile opened{
      .image = codec::DecodedDesc(info, colors.color, dtype),
      .orientation = decode.ignore_orientation() ? 1 : info.orientation,
      // The cost counts the coefficients that a file of several scans keeps for the whole image.
      .has_windows = info.format == codec::Format::kJpeg,
      .effort = jpeg && SuitsDevice(*jpeg) ? EffortOf(*jpeg) : 0,
  };
  // lcms2 takes the whole image, on the host.
  if (tables) opened = {opened.image, opened.orientation};
  if (decode.like_pillow() && info.format == codec::Format::kTiff)
    opened.orientation = info.orientation;
  if (Turn(opened.orientation).sideways) std::swap(opened.image.shape[0], opened.image.shape[1]);
  opened.record = [info, jpeg, colors = std::move(colors), damage, cost](
                      PlanBuilder& builder, const ImageFile& file, const DecodeTarget& result) {
    // Whoever decodes, since the device may hand the file back.
    builder.AddCodecTime(cost.nanoseconds);
    RecordWithColors(builder, colors, result, [&](const DecodeTarget& target) {
      if (builder.way() == Way::kDevice) {
        RecordJpeg(builder, *jpeg, colors.source_color, Turn(file.orientation), target);
      } else {
        builder.AddDecoderMemory(cost.bytes);
        builder.AddStageBefore(target.file, target.pixels,
                               HostDecoder(info, colors, damage, target));
      }
    });
  };
  if (decode.like_pillow())
    RETURN_IF_ERROR(OpenLikePillow(decode, input.host->span(), info, opened));
  return std::optional(std::move(opened));
}

int64_t BytesToOpen(const Tensor& input) {
  return MayBeFile(input.desc) ? codec::HeaderBytes(input.host->span()) : 0;
}

StatusOr<TensorDesc> Infer(const v1::Step& step, std::span<const Argument> inputs,
                           const Limits& /*limits*/) {
  if (inputs[0].file != nullptr) return inputs[0].file->image;
  if (step.decode().like_pillow()) return InferArrayLikePillow(inputs[0].desc);
  return inputs[0].desc;
}

StatusOr<Value> Lower(const v1::Step& step, std::span<Value> inputs, const TensorDesc& output,
                      PlanBuilder& builder) {
  const ImageFile* file = inputs[0].file();
  if (file == nullptr) {
    if (step.decode().like_pillow()) return ArrayLikePillow(builder, std::move(inputs[0]));
    return std::move(inputs[0]);
  }
  // The device's decoder turns the image upright as it stores it. The host's leaves that to the
  // next kernel's loads, as a change of index.
  const Turn turn(builder.way() == Way::kDevice ? 1 : file->orientation);
  TensorDesc stored = output;
  if (turn.sideways) std::swap(stored.shape[0], stored.shape[1]);
  Value image(stored, builder.AddDecode(inputs[0].Whole(builder), stored, file->has_windows));
  if (turn.mirror_x) image.Flip(1);
  if (turn.mirror_y) image.Flip(0);
  if (turn.sideways) image.Permute({1, 0, 2});
  return image;
}

Motion MotionOf(const v1::Step& step, std::span<const Argument> inputs, const TensorDesc& output) {
  return inputs[0].file != nullptr ? Unpacking() : InPlace(step, inputs, output);
}

}  // namespace

Operator DecodeOperator() {
  return {.reads = Operator::Reads::kFile,
          .open = Open,
          .bytes_to_open = BytesToOpen,
          .infer = Infer,
          .lower = Lower,
          .motion = MotionOf,
          .auto_knob = "jpeg.auto"};
}

}  // namespace pixmill
