#include <bit>

#include "kernels/convert_color.cl"
#include "server/ops/color_spaces.h"
#include "server/ops/operators.h"
#include "server/ops/yuv_frames.h"
#include "server/plan/motion.h"

namespace pixmill {
namespace {

using Color = v1::ConvertColor;

bool IsBlueFirst(Color::Color color) { return color == Color::BGR || color == Color::BGRA; }

int ChannelsOf(Color::Color color) {
  if (color == Color::RGB || color == Color::BGR || IsColorSpace(color)) return 3;
  return color == Color::RGBA || color == Color::BGRA ? 4 : 1;
}

StatusOr<TensorDesc> Infer(const v1::Step& step, std::span<const Argument> inputs,
                           const Limits& /*limits*/) {
  const Color& color = step.convert_color();
  TensorDesc output = inputs[0].desc;
  RETURN_IF_ERROR(CheckYuvFields(color));
  if (IsYuv(color.source())) {
    ASSIGN_OR_RETURN(output, PicturesIn(color, inputs[0].desc));
  }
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
  if (IsYuv(color.target())) return FramesOf(color, output);
  if (image.channel_axis < 0) output.shape.push_back(1);
  output.shape.back() = ChannelsOf(color.target());
  return output;
}

void DescribeYuv(const Color& color, const YuvFrame& frame, ConvertColorParams& params) {
  params.u_offset = frame.u_offset;
  params.v_offset = frame.v_offset;
  params.chroma_step = frame.chroma_step;
  params.chroma_stride = frame.chroma_pitch;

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

// Of YUV, `source` is the Y plane.
void Record(PlanBuilder& builder, const Store& store, const Color& color, const View& source,
            const YuvFrame& frame = {}) {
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
  if (yuv) DescribeYuv(color, frame, params);
  target.Record(builder, "convert_color", traits.Tuned("convert_color.group"),
                {{"SOURCE_LANES", yuv ? 0 : ChannelsOf(color.source())}, BytesInPtx(traits)},
                {Read(source)}, params);
}

// To grey, or to red, green and blue in some order, from one of those.
Value ToChannels(PlanBuilder& builder, Value value, const Color& color, const TensorDesc& output) {
  const ImageShape image(output.shape);
  const int from = ChannelsOf(color.source());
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
  if (image.channels == 4 && (from < 4 || swap)) {
    const View source = value.Strided(builder);
    return ImageValue(output, [color, source](PlanBuilder& builder, const Store& store) {
      Record(builder, store, color, source);
    });
  }

  // The rest only pick channels, which is a change of index.
  if (from == 1) {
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
  if (IsYuv(color.source())) {
    if (target == Color::GRAY) return LumaOf(builder, color, std::move(value));
    ASSIGN_OR_RETURN(const YuvPlanes planes, PlanesOf(builder, color, std::move(value)));
    if (IsColorSpace(target)) color.set_target(Color::RGB);
    value = ImageValue(output, [color, planes](PlanBuilder& builder, const Store& store) {
      Record(builder, store, color, planes.luma, planes.frame);
    });
    if (!IsColorSpace(target)) return value;
    color.set_source(Color::RGB);
  }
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
