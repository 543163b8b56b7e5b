#include "server/ops/color_spaces.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "kernels/to_yuv.cl"
#include "server/base/checked.h"
#include "server/ops/yuv_frames.h"
#include "server/plan/axes.h"

namespace pixmill {
namespace {

using Color = v1::ConvertColor;
using Steps = std::vector<PixelStep>;

// sRGB's primaries, and the white of D65.
constexpr std::array kXyzOfRgb = {0.412453, 0.357580, 0.180423, 0.212671, 0.715160,
                                  0.072169, 0.019334, 0.119193, 0.950227};
constexpr std::array kRgbOfXyz = {3.240479, -1.53715, -0.498535, -0.969256, 1.875991,
                                  0.041556, 0.055648, -0.204043, 1.057311};
constexpr std::array kWhite = {0.950456, 1.0, 1.088754};

// A power with a straight foot, as in kPixelCurve.
struct Curve {
  double knee, shift, scale, exponent, gain, offset, foot_slope, foot_offset;

  double At(double x) const {
    return x > knee ? std::pow((x + shift) * scale, exponent) * gain + offset
                    : x * foot_slope + foot_offset;
  }
  PixelStep Step() const {
    const std::array data = {knee, shift, scale, gain, offset, foot_slope, foot_offset};
    return {.op = kPixelCurve,
            .given = {static_cast<float>(exponent)},
            .data = {data.begin(), data.end()}};
  }
};

constexpr Curve kToLinear{0.04045, 0.055, 1 / 1.055, 2.4, 1, 0, 1 / 12.92, 0};
constexpr Curve kFromLinear{0.0031308, 0, 1, 1 / 2.4, 1.055, -0.055, 12.92, 0};
constexpr Curve kToLightness{216.0 / 24389, 0, 1, 1.0 / 3, 1, 0, 841.0 / 108, 16.0 / 116};
constexpr Curve kFromLightness{6.0 / 29, 0, 1, 3, 1, 0, 108.0 / 841, -16.0 / 116 * 108 / 841};

PixelStep Mix(const std::array<double, 9>& matrix, double unit = 1) {
  std::vector<float> scaled(matrix.size());
  for (size_t i = 0; i < matrix.size(); ++i) scaled[i] = static_cast<float>(matrix[i] * unit);
  return MatrixStep(scaled, 3);
}

// With this, fixed-point sums of `bits` round half up. Those below all fit a float exactly.
PixelStep AddForRounding(std::vector<float> offsets, int bits) {
  for (float& offset : offsets) offset += std::ldexp(1.0F, -bits - 1);
  return {kPixelAdd, std::move(offsets)};
}

PixelStep RoundUpTo(float highest) { return {kPixelRound, {0}, 0, highest}; }
PixelStep ClampToUnit() { return {kPixelClamp, {0}, 0, 1}; }

// From 0 to `last`, which stands for 1.
PixelStep TableOf(const Curve& curve, int last, double unit) {
  PixelStep step{.op = kPixelLongLookUp, .highest = static_cast<float>(last)};
  for (int i = 0; i <= last; ++i) {
    step.data.push_back(
        std::nearbyint(static_cast<float>(unit * curve.At(static_cast<double>(i) / last))));
  }
  return step;
}

Steps ToLab(bool bytes) {
  std::array<double, 9> to_xyz{};
  for (size_t i = 0; i < to_xyz.size(); ++i) to_xyz[i] = kXyzOfRgb[i] / kWhite[i / 3];
  if (!bytes) {
    return {ClampToUnit(),
            kToLinear.Step(),
            Mix(to_xyz),
            kToLightness.Step(),
            Mix({0, 116, 0, 500, -500, 0, 0, 200, -200}),
            {kPixelAdd, {-16, 0, 0}}};
  }
  constexpr int kLinearWhite = 255 * 8;
  for (double& weight : to_xyz) weight = std::nearbyint(weight * 0x1p12);
  static const PixelStep to_linear = TableOf(kToLinear, 255, kLinearWhite);
  static const PixelStep to_lightness = TableOf(kToLightness, kLinearWhite, 0x1p15);
  constexpr float kBlack = -1336934 * 0x1p-15F;  // -16 of 100, in 255ths.
  return {to_linear,
          Mix(to_xyz, 0x1p-12),
          AddForRounding({0}, 12),
          RoundUpTo(kLinearWhite),
          to_lightness,
          Mix({0, 296, 0, 500, -500, 0, 0, 200, -200}, 0x1p-15),
          AddForRounding({kBlack, 128, 128}, 15)};
}

Steps FromLab(bool bytes) {
  std::array<double, 9> to_rgb{};
  for (size_t i = 0; i < to_rgb.size(); ++i) to_rgb[i] = kRgbOfXyz[i] * kWhite[i % 3];
  const double per_l = (bytes ? 100.0 / 255 : 1) / 116;
  const float zero = bytes ? 128 : 0;
  return {{kPixelSubtract, {0, zero, zero}},
          Mix({per_l, 1.0 / 500, 0, per_l, 0, 0, per_l, 0, -1.0 / 200}),
          {kPixelAdd, {16.0F / 116}},
          kFromLightness.Step(),
          Mix(to_rgb),
          ClampToUnit(),
          kFromLinear.Step(),
          {kPixelMultiply, {bytes ? 255.0F : 1}}};
}

// Chroma is a share of the distance from Y, which for bytes is rounded first.
Steps ToYcbcr(bool bytes) {
  if (!bytes) {
    return {Mix({0.299, 0.587, 0.114, 0, 0, 1, 1, 0, 0}),
            Mix({1, 0, 0, -0.564, 0.564, 0, -0.713, 0, 0.713}),
            {kPixelAdd, {0, 0.5F, 0.5F}}};
  }
  return {Mix({4899, 9617, 1868, 0, 0, 0x1p14, 0x1p14, 0, 0}, 0x1p-14), AddForRounding({0}, 14),
          RoundUpTo(255), Mix({0x1p14, 0, 0, -9241, 9241, 0, -11682, 0, 11682}, 0x1p-14),
          AddForRounding({0, 128, 128}, 14)};
}

Steps FromYcbcr(bool bytes) {
  if (!bytes) {
    return {{kPixelSubtract, {0, 0.5F, 0.5F}}, Mix({1, 0, 1.403, 1, -0.344, -0.714, 1, 1.773, 0})};
  }
  return {{kPixelSubtract, {0, 128, 128}},
          Mix({0x1p14, 0, 22987, 0x1p14, -5636, -11698, 0x1p14, 29049, 0}, 0x1p-14),
          AddForRounding({0}, 14)};
}

Steps ToHsv(bool bytes, bool full) {
  if (!bytes) return {ColorStep(kPixelToHsv, 3, 360)};
  return {ColorStep(kPixelToHsvOfBytes, 3, full ? 256 : 180)};
}

Steps FromHsv(bool bytes, bool full) {
  if (!bytes) return {ColorStep(kPixelFromHsv, 3, 6.0F / 360)};
  // OpenCV's full turn is 256 on the way there, and 255 on the way back.
  return {{kPixelMultiply, {1, 1.0F / 255, 1}},
          ColorStep(kPixelFromHsv, 3, 6.0F / (full ? 255.0F : 180.0F))};
}

PixelProgram Rounded(Steps steps, DataType dtype) {
  PixelProgram program{.steps = std::move(steps)};
  AppendRounding({dtype}, program);
  return program;
}

// As in ToYuvParams, for RGB.
std::array<std::array<int, 4>, 3> YuvWeights(const Color& color) {
  constexpr int kOne = 1 << kYuvBits;
  constexpr int kMiddle = 128 * kOne + kOne / 2;
  const int black = (color.full_range() ? 0 : 16) * kOne + kOne / 2;
  if (color.yuv_matrix() != Color::BT709 && !color.full_range()) {
    // OpenCV's, which come from weights of three decimal places.
    return {{{269484, 528482, 102760, black},
             {-155188, -305135, 460324, kMiddle},
             {460324, -385875, -74448, kMiddle}}};
  }
  const auto [red, blue] = LumaWeightsOf(color);
  const double green = 1 - red - blue;
  const auto row = [](double r, double g, double b, double scale, int offset) {
    const auto fixed = [&](double weight) {
      return static_cast<int>(std::lround(weight * scale * kOne));
    };
    return std::array{fixed(r), fixed(g), fixed(b), offset};
  };
  const double chroma = color.full_range() ? 0.5 : 112.0 / 255;
  return {row(red, green, blue, color.full_range() ? 1 : 219.0 / 255, black),
          row(-red, -green, 1 - blue, chroma / (1 - blue), kMiddle),
          row(1 - red, -green, -blue, chroma / (1 - red), kMiddle)};
}

}  // namespace

bool IsColorSpace(Color::Color color) {
  return color == Color::HSV || color == Color::HSV_FULL || color == Color::LAB ||
         color == Color::YCBCR;
}

PixelProgram FromRgb(Color::Color space, DataType dtype) {
  const bool bytes = dtype == DataType::kUint8;
  if (space == Color::LAB) return Rounded(ToLab(bytes), dtype);
  if (space == Color::YCBCR) return Rounded(ToYcbcr(bytes), dtype);
  return Rounded(ToHsv(bytes, space == Color::HSV_FULL), dtype);
}

PixelProgram ToRgb(Color::Color space, DataType dtype) {
  const bool bytes = dtype == DataType::kUint8;
  if (space == Color::LAB) return Rounded(FromLab(bytes), dtype);
  if (space == Color::YCBCR) return Rounded(FromYcbcr(bytes), dtype);
  return Rounded(FromHsv(bytes, space == Color::HSV_FULL), dtype);
}

LumaWeights LumaWeightsOf(const Color& color) {
  return color.yuv_matrix() == Color::BT709 ? LumaWeights{0.2126, 0.0722}
                                            : LumaWeights{0.299, 0.114};
}

Value ToYuvFrame(PlanBuilder& builder, Value& image, bool blue_first, const Color& color,
                 const TensorDesc& output) {
  constexpr int kGroupColumns = 4 * kYuvQuads;
  constexpr int kGroupRows = 2 * kImageGroup / kYuvQuads;
  const ImageShape shape(image.desc().shape);
  const View source = WithPackedRows(builder, image);
  const View frames = builder.NewTensor(output.dtype, output.shape);
  const YuvFrame frame = TargetFrame(color, shape.width, shape.height);
  const int64_t columns = std::max(frame.pitch, 2 * frame.chroma_pitch / frame.chroma_step);
  const bool uneven = columns != shape.width || shape.height % 2 != 0;
  ToYuvParams params{.source = LayoutOf(source),
                     .groups_across = DivisorOf(CeilDiv(columns, kGroupColumns)),
                     .groups_down = DivisorOf(CeilDiv(shape.height, kGroupRows)),
                     .interleaved = color.target() == Color::NV12 ? 1 : 0,
                     .pitch = static_cast<int>(frame.pitch),
                     .chroma_pitch = frame.chroma_pitch,
                     .u_offset = frame.u_offset,
                     .v_offset = frame.v_offset,
                     .frame_bytes = frame.bytes};
  auto weights = YuvWeights(color);
  for (size_t i = 0; i < weights.size(); ++i) {
    if (blue_first) std::swap(weights[i][0], weights[i][2]);
    std::ranges::copy(weights[i], params.weights[i]);
  }
  const int64_t groups =
      ElementCount({shape.images, params.groups_down.size, params.groups_across.size});
  builder.AddLaunch(
      Kernel("to_yuv", kImageGroup,
             {{"LANES", shape.channels}, {"UNEVEN", uneven}, BytesInPtx(builder.traits())}),
      WithGroupWork(int64_t{16} * kGroupColumns * kGroupRows,
                    MakeRow(groups, {Write(frames), Read(source)}, params)));
  return {output, frames};
}

}  // namespace pixmill
