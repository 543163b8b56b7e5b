#include <algorithm>
#include <array>

#include "tests/support/op_registry.h"
#include "tests/support/op_tester.h"
#include "tests/support/reference_image.h"

namespace pixmill::test {
namespace {

using Conversion = v1::ConvertColor;

std::array<double, 3> YuvToRgb(const Conversion& color, const Array& frame, const Shape& index) {
  const int64_t width = Width(frame);
  const int64_t pixels = Height(frame) / 3 * 2 * width;
  const double* planes = &frame.values[index[0] * Height(frame) * width];
  const int64_t sample = index[1] / 2 * (width / 2) + index[2] / 2;
  const bool nv12 = color.source() == Conversion::NV12;
  double y = planes[index[1] * width + index[2]];
  double u = planes[pixels + (nv12 ? 2 * sample : sample)] - 128;
  double v = planes[pixels + (nv12 ? 2 * sample + 1 : pixels / 4 + sample)] - 128;
  if (!color.full_range()) {
    y = std::max(y - 16, 0.0) * 255 / 219;  // As OpenCV, which has nothing blacker than black.
    u *= 255.0 / 224;
    v *= 255.0 / 224;
  }
  if (color.yuv_matrix() == Conversion::BT709) {
    return {y + 1.5748 * v, y - 0.187324 * u - 0.468124 * v, y + 1.8556 * u};
  }
  return {y + 1.402 * v, y - 0.344136 * u - 0.714136 * v, y + 1.772 * u};
}

Array ConvertColorReference(const v1::Step& step, const Inputs& inputs) {
  const Conversion& color = step.convert_color();
  const Array image = AsImages(inputs[0]);
  const auto blue_first = [](Conversion::Color c) {
    return c == Conversion::BGR || c == Conversion::BGRA;
  };
  const bool yuv = color.source() == Conversion::NV12 || color.source() == Conversion::I420;
  const bool to_grey = color.target() == Conversion::GRAY;
  const int64_t channels = image.desc.shape[3];
  TensorDesc desc = Sized(image, Width(image), yuv ? Height(image) / 3 * 2 : Height(image));
  desc.shape[3] = color.target() == Conversion::RGBA || color.target() == Conversion::BGRA ? 4 : 3;
  if (to_grey) desc.shape[3] = 1;
  Array output = Generate(desc, [&](const Shape& index) -> double {
    const auto channel = [&](int64_t c) { return image.At({index[0], index[1], index[2], c}); };
    if (index[3] == 3) {
      if (channels == 4) return channel(3);
      return IsFloat(desc.dtype) ? 1 : static_cast<double>(HighestOf(desc.dtype));
    }
    if (channels == 1 && (to_grey || !yuv)) return channel(0);
    std::array<double, 3> rgb =
        yuv ? YuvToRgb(color, image, index) : std::array{channel(0), channel(1), channel(2)};
    if (blue_first(color.source())) std::swap(rgb[0], rgb[2]);
    if (to_grey) return 0.299 * rgb[0] + 0.587 * rgb[1] + 0.114 * rgb[2];
    return rgb[blue_first(color.target()) ? 2 - index[3] : index[3]];
  });
  if (to_grey ? channels > 1 : yuv) output = Inexact(std::move(output), image);
  return WithRank(std::move(output), std::max(inputs[0].desc.rank(), 3));
}

std::string DrawConvertColor(StepDraw& draw) {
  return draw.OneOf(
      {"source: RGB target: BGR", "source: RGB target: GRAY", "source: GRAY target: RGB",
       "source: RGB target: BGRA", "source: RGBA target: BGR", "source: NV12 target: RGB"},
      3);
}

std::vector<Case> ConvertColorExamples() {
  return {
      {{"convert_color { source: RGB target: GRAY }"},
       {WithGaps(Arbitrary({kU8, {11, 37, 3}}), 0, 2)}},
      {{"convert_color { source: NV12 target: BGRA }"}, {Arbitrary({kU8, {6, 34}})}},
  };
}

const Registration kConvertColor("convert_color", {.reference = ConvertColorReference,
                                                   .draw = DrawConvertColor,
                                                   .examples = ConvertColorExamples});

using ConvertColorTest = OpTest;

constexpr std::pair<const char*, int64_t> kColors[] = {
    {"RGB", 3}, {"BGR", 3}, {"RGBA", 4}, {"BGRA", 4}, {"GRAY", 1}};

std::string Recolor(const char* source, const char* target, const char* more = "") {
  return StrCat("convert_color { source: ", source, " target: ", target, " ", more, " }");
}

TEST_F(ConvertColorTest, ConvertsBetweenEveryPair) {
  for (const DataType dtype : Types({kU8})) {
    for (const auto& [source, channels] : kColors) {
      for (const auto& target : kColors) {
        Add({Recolor(source, target.first)}, {Random({dtype, {33, 65, channels}})});
      }
    }
  }
  for (const DataType dtype : {kI32, kF16, kBf16, kF32, kI16}) {
    Add({Recolor("BGR", "RGBA")}, {Random({dtype, {5, 33, 3}})});
  }
  Add({Recolor("BGR", "GRAY")}, {Random({kF32, {5, 33, 3}})});
  Check();
}

TEST_F(ConvertColorTest, TakesViewsBatchesAndSizesAroundTileEdges) {
  for (const char* target : {"GRAY", "BGRA", "BGR"}) {
    const std::string step = Recolor("RGB", target);
    for (const int64_t side : {1, 31, 32, 64}) Add({step}, {Random({kU8, {side, side + 1, 3}})});
    const Array images = Random({kU8, {2, 9, 37, 3}, Quantization{0.5F, 9}});
    Add({step}, {WithGaps(images, 1, 1)});
    Add({"flip { horizontal: true }", step, "crop { x: 1 y: 2 width: 35 height: 5 }"}, {images});
    Add({step}, {Random({kU8, {1, 33000, 3}})});
    Add({step}, {Zeros({kU8, {0, 4, 4, 3}})});
    Add({Recolor("GRAY", target)}, {Random({kU8, {9, 37}})});
  }
  Check();
}

TEST_F(ConvertColorTest, ReadsYuvFrames) {
  for (const char* source : {"NV12", "I420"}) {
    // In I420, a height of 34 puts the start of the V plane in the middle of a row.
    const Array frame = Random({kU8, {51, 66}});
    for (const char* range :
         {"", "full_range: true", "yuv_matrix: BT709", "yuv_matrix: BT709 full_range: true"}) {
      for (const auto& target : kColors) Add({Recolor(source, target.first, range)}, {frame});
    }
    Add({Recolor(source, "RGB")}, {Random({kU8, {3, 2}})});
    Add({Recolor(source, "RGB")}, {WithGaps(frame, 0, 62)});
    Add({Recolor(source, "RGB"), "crop { x: 3 y: 1 width: 33 height: 32 }"}, {frame});
    for (const char* target : {"RGB", "GRAY"}) {
      Add({Recolor(source, target)}, {Random({kU8, {2, 9, 10, 1}})});
    }
  }
  Check();
}

TEST(ConvertColorRefusalTest, NamesTheField) {
  const TensorDesc image{kU8, {6, 4, 3}};
  ExpectRefused({
      {{"convert_color { target: RGB }"}, {image}, "source"},
      {{"convert_color { source: RGB }"}, {image}, "target"},
      {{Recolor("99", "RGB")}, {image}, "source"},
      {{Recolor("RGB", "99")}, {image}, "target"},
      {{Recolor("RGB", "NV12")}, {image}, "target"},
      {{Recolor("RGBA", "RGB")}, {image}, "source"},
      {{Recolor("NV12", "RGB")}, {image}, "source"},
      {{Recolor("NV12", "RGB")}, {{kU8, {7, 4}}}, "source"},
      {{Recolor("I420", "RGB")}, {{kU8, {6, 5}}}, "source"},
      {{Recolor("I420", "RGB")}, {{kU16, {6, 4}}}, "UINT8"},
      {{Recolor("NV12", "RGB", "yuv_matrix: 9")}, {{kU8, {6, 4}}}, "yuv_matrix"},
      {{Recolor("RGB", "BGR")}, {{kF64, {6, 4, 3}}}, "FLOAT64"},
  });
}

}  // namespace
}  // namespace pixmill::test
