#include <bit>

#include "kernels/convert_color.cl"
#include "server/ops/color_spaces.h"
#include "server/ops/operators.h"
#include "server/plan/motion.h"

namespace pixmill {
namespace {

using Color = v1::ConvertColor;

bool IsYuv(Color::Color color) { return color == Color::NV12 || color == Color::I420; }
bool IsBlueFirst(Color::Color color) { return color == Color::BGR || color == Color::BGRA; }

int ChannelsOf(Color::Color color) {
  if (color == Color::RGB || color == Color::BGR || IsColorSpace(color)) return 3;
  return color == Color::RGBA || color == Color::BGRA ? 4 : 1;
}

StatusOr<TensorDesc> Infer(const v1::Step& step, std::span<const Argument> inputs,
                           const Limits& /*limits*/) {
  const Color& color = step.convert_color();
  TensorDesc output = inputs[0].desc;
  RETURN_IF_ERROR(CheckComputedImage(output));
  RETURN_IF_ERROR(CheckEnum("source", color.source()));
  RETURN_IF_ERROR(CheckEnum("target", color.target()));
  RETURN_IF_ERROR(CheckEnum("yuv_matrix", color.yuv_matrix()));
  if (color.source() == Color::COLOR_UNSPECIFIED) return BadRequest("source is required");
  if (color.target() == Color::COLOR_UNSPECIFIED) return BadRequest("target is required");
  if (IsYuv(color.source()) && IsYuv(color.target())) {
    return BadRequest("target cannot be NV12 or I420 if the source is one of them");
  }
  if (IsColorSpace(color.source()) || IsColorSpace(color.target())) {
    RETURN_IF_ERROR(CheckColorType(output));
  }
  const ImageShape image(output.shape);
  if (image.channels != ChannelsOf(color.source())) {
    return BadRequest("source ", Color::Color_Name(color.source()), " has ",
                      ChannelsOf(color.source()), " channels, but the input is ", ToString(output));
  }
  if (IsYuv(color.source())) {
    if (output.dtype != DataType::kUint8 || output.quantization || image.height % 3 != 0 ||
        image.width % 2 != 0) {
      return BadRequest("source ", Color::Color_Name(color.source()),
                        " is a plain UINT8 [H * 3 / 2, W] with H and W even, not ",
                        ToString(output));
    }
    output.shape[image.row_axis] = image.height / 3 * 2;
  }
  if (image.channel_axis < 0) output.shape.push_back(1);
  output.shape.back() = ChannelsOf(color.target());
  if (IsYuv(color.target())) {
    if (output.dtype != DataType::kUint8 || output.quantization || image.height % 2 != 0 ||
        image.width % 2 != 0) {
      return BadRequest("target ", Color::Color_Name(color.target()),
                        " needs a plain UINT8 with H and W even, not ", ToString(inputs[0].desc));
    }
    output.shape[image.row_axis] = image.height / 2 * 3;
    if (output.rank() == 3) output.shape.pop_back();
  }
  return output;
}

void DescribeYuv(const Color& color, ConvertColorParams& params) {
  const int64_t width = params.source.width;
  const int64_t luma_bytes = params.source.height / 3 * 2 * width;
  const bool interleaved = color.source() == Color::NV12;
  params.u_offset = luma_bytes;
  params.v_offset = luma_bytes + (interleaved ? 1 : luma_bytes / 4);
  params.chroma_step = interleaved ? 2 : 1;
  params.chroma_stride = interleaved ? width : width / 2;

  const auto [red, blue] = LumaWeightsOf(color);
  const double chroma = color.full_range() ? 2 : 2 * 255.0 / 224;
  params.y_offset = color.full_range() ? 0 : 16;
  params.y_scale = color.full_range() ? 1 : 255.0F / 219;
  params.red_per_v = static_cast<float>(chroma * (1 - red));
  params.blue_per_u = static_cast<float>(chroma * (1 - blue));
  params.green_per_v = static_cast<float>(-chroma * (1 - red) * red / (1 - red - blue));
  params.green_per_u = static_cast<float>(-chroma * (1 - blue) * blue / (1 - red - blue));
}

// Opaque, as a kernel that reads `dtype` as `read_as` sees it.
float Opaque(DataType dtype, DataType read_as) {
  constexpr float kHalfOneBits = 0x3c00;
  constexpr float kBfloatOneBits = 0x3f80;
  if (dtype == DataType::kBfloat16 && read_as != dtype) return kBfloatOneBits;
  if (dtype == DataType::kFloat16 && read_as != dtype) return kHalfOneBits;
  if (dtype == DataType::kInt32 && read_as != dtype) return std::bit_cast<float>(INT32_MAX);
  return IsFloat(dtype) ? 1 : static_cast<float>(HighestOf(dtype));
}

void Record(PlanBuilder& builder, const Store& store, const Color& color, const View& source) {
  const bool yuv = IsYuv(color.source());
  const DeviceTraits& traits = builder.traits();
  ImageTarget target(store, source.dtype, traits.Tuned("convert_color.tile_height"),
                     ImageTarget::Grid::kFromWholeOutput);
  target.set_whole_tiles();
  const DataType type = yuv ? source.dtype : target.PassBitsThrough();
  ConvertColorParams params{
      .store = target.params(),
      .source = LayoutOf(source),
      .swap = IsBlueFirst(color.source()) != IsBlueFirst(color.target()) ? 1 : 0,
      .alpha = Opaque(source.dtype, type)};
  if (yuv) DescribeYuv(color, params);
  target.Record(builder, "convert_color", traits.Tuned("convert_color.group"),
                {{"SOURCE_LANES", yuv ? 0 : ChannelsOf(color.source())}, BytesInPtx(traits)},
                {Read(source)}, params);
}

// To grey, or to red, green and blue in some order, from one of those or from YUV.
Value ToChannels(PlanBuilder& builder, Value value, const Color& color, const TensorDesc& output) {
  const ImageShape image(output.shape);
  const int from = ChannelsOf(color.source());
  const bool yuv = IsYuv(color.source());
  const bool swap = IsBlueFirst(color.source()) != IsBlueFirst(color.target());
  if (image.channels == 1 && from > 1) {
    value.Slice(builder, image.channel_axis, 0, 3);
    if (swap) value.Flip(image.channel_axis);
    // The weights add up to 1, so they suit quantized values as they are stored.
    PixelProgram program{.steps = {MatrixStep({0.299F, 0.587F, 0.114F}, 3)}};
    AppendRounding({output.dtype}, program);
    MixChannels(builder, value, std::move(program), output);
    return value;
  }
  if (image.channels > 1 && (yuv || (image.channels == 4 && (from < 4 || swap)))) {
    const View source = yuv ? value.Dense(builder) : value.Strided(builder);
    return ImageValue(output, [color, source](PlanBuilder& builder, const Store& store) {
      Record(builder, store, color, source);
    });
  }

  // The rest only pick channels, which is a change of index.
  if (from == 1) {
    value.Slice(builder, image.row_axis, 0, image.height);  // Of YUV, the Y plane.
    Shape grey = output.shape;
    grey.back() = 1;
    value.Reshape(builder, grey);
    if (image.channels > 1) value.Broadcast(builder, image.channel_axis, image.channels);
  } else {
    value.Slice(builder, image.channel_axis, 0, image.channels);
    if (swap) value.Flip(image.channel_axis);
  }
  return value;
}

StatusOr<Value> Lower(const v1::Step& step, std::span<Value> inputs, const TensorDesc& output,
                      PlanBuilder& builder) {
  Color color = step.convert_color();
  const Color::Color target = color.target();
  Value value = std::move(inputs[0]);
  if (IsColorSpace(color.source())) {
    if (color.source() == target) return value;
    const TensorDesc rgb = value.desc();
    MixChannels(builder, value, ToRgb(color.source(), rgb.dtype), rgb);
    color.set_source(Color::RGB);
  }
  if (!IsColorSpace(target) && !IsYuv(target)) {
    return ToChannels(builder, std::move(value), color, output);
  }
  if (ChannelsOf(color.source()) == 1) {
    TensorDesc rgb = IsYuv(target) ? value.desc() : output;
    if (rgb.rank() == 2) rgb.shape.push_back(1);
    rgb.shape.back() = 3;
    color.set_target(Color::RGB);
    value = ToChannels(builder, std::move(value), color, rgb);
    color.set_source(Color::RGB);
  }
  const bool blue_first = IsBlueFirst(color.source());
  if (IsYuv(target)) return ToYuvFrame(builder, value, blue_first, step.convert_color(), output);
  PixelProgram program;
  if (color.source() != Color::RGB) {
    const float red = blue_first ? 2 : 0;
    program.steps.push_back(PickStep({red, 1, 2 - red}, ChannelsOf(color.source())));
  }
  program.Append(FromRgb(target, output.dtype));
  MixChannels(builder, value, std::move(program), output);
  return value;
}

Motion MotionOf(const v1::Step& step, std::span<const Argument> inputs, const TensorDesc& output) {
  if (IsYuv(step.convert_color().source())) return Unpacking();
  if (IsYuv(step.convert_color().target())) return Packing(step, inputs, output);
  return InPlace(step, inputs, output);
}

}  // namespace

Operator ConvertColorOperator() { return {.infer = Infer, .lower = Lower, .motion = MotionOf}; }

}  // namespace pixmill
