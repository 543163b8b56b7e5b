#include "server/ops/decode_like_pillow.h"

#include <algorithm>

#include "server/codec/like_pillow.h"

namespace pixmill {

Status CheckLikePillow(const v1::Decode& decode) {
  const bool plain = decode.color() <= v1::ConvertColor::RGB &&
                     decode.dtype() <= v1::Tensor::UINT8 && !decode.stored();
  if (!plain) return BadRequest("like_pillow gives only RGB and UINT8");
  if (decode.to_srgb() || decode.keep_alpha()) {
    return BadRequest("like_pillow excludes to_srgb and keep_alpha");
  }
  return OkStatus();
}

Status OpenLikePillow(const v1::Decode& decode, std::span<const uint8_t> file,
                      const codec::ImageInfo& info, ImageFile& opened) {
  const bool differs = codec::PillowDiffers(file, info);
  const std::optional<codec::RgbColor> transparent =
      decode.background().empty() ? std::nullopt : codec::TransparentColor(file, info);
  if (!differs && !transparent) return OkStatus();
  codec::RgbColor background{};
  std::ranges::copy(decode.background(), background.begin());
  const codec::Damage damage = decode.lenient() ? codec::Damage::kAccept : codec::Damage::kRefuse;
  const codec::Color read = differs ? codec::Color::kStored : codec::Color::kRgb;
  ASSIGN_OR_RETURN(codec::Cost cost, codec::DecodeCost(file, info, read, DataType::kUint8, damage));
  if (differs) cost.bytes += codec::DecodedDesc(info, read, DataType::kUint8).bytes();
  cost.nanoseconds += 3 * opened.image.bytes();
  opened.has_windows = false;
  opened.effort = 0;
  opened.record = [info, damage, cost, transparent, background](
                      PlanBuilder& builder, const ImageFile& image, const DecodeTarget& target) {
    const auto convert = [info, damage, transparent, background, bytes = image.image.bytes()](
                             const HostBytes& input,
                             const HostAllocator& allocate) -> StatusOr<HostBytes> {
      ASSIGN_OR_RETURN(HostBytes pixels, allocate(bytes));
      RETURN_IF_ERROR(codec::DecodeLikePillow(input.span(), info, damage, pixels.span()));
      if (transparent) codec::ReplaceColor(*transparent, background, pixels.span());
      return pixels;
    };
    builder.AddCodecTime(cost.nanoseconds);
    builder.AddDecoderMemory(cost.bytes);
    builder.AddStageBefore(target.file, target.pixels, convert);
  };
  return OkStatus();
}

StatusOr<TensorDesc> InferArrayLikePillow(const TensorDesc& array) {
  TensorDesc image = array;
  if (image.rank() == 2) image.shape.push_back(1);
  if (image.dtype != DataType::kUint8 || image.rank() < 3 || image.shape.back() < 1 ||
      image.shape.back() > 4) {
    return BadRequest("inputs: an array in place of an image file must be UINT8 [H,W], or [H,W,C] ",
                      "with 1 to 4 channels, not ", ToString(array));
  }
  image.shape.back() = 3;
  return image;
}

Value ArrayLikePillow(PlanBuilder& builder, Value array) {
  Shape shape = array.desc().shape;
  if (shape.size() == 2) {
    shape.push_back(1);
    array.Reshape(builder, shape);
  }
  const int axis = static_cast<int>(shape.size()) - 1;
  const bool grey = shape.back() < 3;
  const bool has_alpha = shape.back() % 2 == 0;
  if (has_alpha) array.Slice(builder, axis, 0, grey ? 1 : 3);
  if (grey) array.Broadcast(builder, axis, 3);
  return array;
}

}  // namespace pixmill
