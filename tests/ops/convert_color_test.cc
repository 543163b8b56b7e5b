#include <algorithm>
#include <array>
#include <cmath>

#include "tests/support/op_registry.h"
#include "tests/support/op_tester.h"
#include "tests/support/reference.h"
#include "tests/support/reference_color.h"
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

Array ToChannelsReference(const Conversion& color, const Array& input) {
  const Array image = AsImages(input);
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
  return WithRank(std::move(output), std::max(input.desc.rank(), 3));
}

using Triple = std::array<double, 3>;

// These two are in the ranges of floats.
Triple RgbToSpace(Conversion::Color space, Triple rgb) {
  const auto [r, g, b] = rgb;
  if (space == Conversion::YCBCR) {
    const double y = 0.299 * r + 0.587 * g + 0.114 * b;
    return {y, 0.564 * (b - y) + 0.5, 0.713 * (r - y) + 0.5};
  }
  if (space != Conversion::LAB) {
    const auto [least, most] = std::ranges::minmax(rgb);
    if (least == most) return {0, 0, most};
    const auto top = std::ranges::max_element(rgb) - rgb.begin();
    const double sixths = (rgb[(top + 1) % 3] - rgb[(top + 2) % 3]) / (most - least);
    return {std::fmod(360 + 120 * static_cast<double>(top) + 60 * sixths, 360), 1 - least / most,
            most};
  }
  for (double& x : rgb) x = x > 0.04045 ? std::pow((x + 0.055) / 1.055, 2.4) : x / 12.92;
  const auto lightness = [&](double red, double green, double blue) {
    const double t = (red * rgb[0] + green * rgb[1] + blue * rgb[2]) / (red + green + blue);
    return t > 0.008856 ? std::cbrt(t) : 7.787 * t + 16.0 / 116;
  };
  const double y = lightness(0.212671, 0.715160, 0.072169);
  return {116 * y - 16, 500 * (lightness(0.412453, 0.357580, 0.180423) - y),
          200 * (y - lightness(0.019334, 0.119193, 0.950227))};
}

Triple SpaceToRgb(Conversion::Color space, Triple pixel) {
  const auto [first, second, third] = pixel;
  if (space == Conversion::YCBCR) {
    return {first + 1.403 * (third - 0.5), first - 0.344 * (second - 0.5) - 0.714 * (third - 0.5),
            first + 1.773 * (second - 0.5)};
  }
  if (space != Conversion::LAB) {
    for (int c = 0; c < 3; ++c) {
      const double place = std::fmod(5 - 2 * c + first / 60, 6);
      pixel[c] = third * (1 - second * std::clamp(std::min(place, 4 - place), 0.0, 1.0));
    }
    return pixel;
  }
  const auto linear = [](double f) { return f > 6.0 / 29 ? f * f * f : (f - 16.0 / 116) / 7.787; };
  const double x = 0.950456 * linear((first + 16) / 116 + second / 500);
  const double y = linear((first + 16) / 116);
  const double z = 1.088754 * linear((first + 16) / 116 - third / 200);
  pixel = {3.240479 * x - 1.53715 * y - 0.498535 * z, -0.969256 * x + 1.875991 * y + 0.041556 * z,
           0.055648 * x - 0.204043 * y + 1.057311 * z};
  for (double& t : pixel) {
    t = std::clamp(t > 0.0031308 ? 1.055 * std::pow(t, 1 / 2.4) - 0.055 : 12.92 * t, 0.0, 1.0);
  }
  return pixel;
}

// tests/python/test_color.py pins the bytes, which OpenCV's fixed point takes up to 3 from these.
Array SpaceReference(const Array& input, Conversion::Color space, bool from_rgb) {
  const bool bytes = input.desc.dtype == kU8;
  const double white = bytes ? 255 : 1;
  // A stored value is a float's times `scale`, plus `zero`.
  Triple scale = {white, white, white};
  Triple zero = {};
  if (bytes && space == Conversion::HSV) scale[0] = 0.5;
  if (bytes && space == Conversion::HSV_FULL) scale[0] = (from_rgb ? 256.0 : 255.0) / 360;
  if (bytes && space == Conversion::YCBCR) zero = {0, 0.5, 0.5};
  if (bytes && space == Conversion::LAB) scale = {2.55, 1, 1}, zero = {0, 128, 128};
  Array output{input.desc, input.values};
  for (size_t i = 0; i < output.values.size(); i += 3) {
    Triple pixel{};
    for (size_t c = 0; c < 3; ++c) {
      pixel[c] =
          from_rgb ? input.values[i + c] / white : (input.values[i + c] - zero[c]) / scale[c];
    }
    pixel = from_rgb ? RgbToSpace(space, pixel) : SpaceToRgb(space, pixel);
    for (size_t c = 0; c < 3; ++c) {
      output.values[i + c] = from_rgb ? pixel[c] * scale[c] + zero[c] : pixel[c] * white;
    }
    // A hue just short of a whole turn may round to 0.
    if (from_rgb && space <= Conversion::HSV_FULL && pixel[0] > 358) output.values[i] = kAnyValue;
  }
  output = Inexact(std::move(output), input);
  if (bytes && from_rgb && space == Conversion::LAB) output.tolerance = 3;
  return output;
}

Array YuvFrameReference(const Conversion& color, const Array& rgb) {
  const Array image = AsImages(rgb);
  const int64_t width = Width(image);
  const int64_t pixels = width * Height(image);
  const double red = color.yuv_matrix() == Conversion::BT709 ? 0.2126 : 0.299;
  const double blue = color.yuv_matrix() == Conversion::BT709 ? 0.0722 : 0.114;
  const TensorDesc desc{kU8, {image.desc.shape[0], Height(image) / 2 * 3, width, 1}};
  Array frames = Generate(desc, [&](const Shape& index) {
    const int64_t past_luma = index[1] * width + index[2] - pixels;
    const bool nv12 = color.target() == Conversion::NV12;
    const int64_t sample = nv12 ? past_luma / 2 : past_luma % (pixels / 4);
    const auto channel = [&](int64_t c) {
      if (past_luma < 0) return image.At({index[0], index[1], index[2], c});
      return image.At({index[0], sample / (width / 2) * 2, sample % (width / 2) * 2, c});
    };
    const double y = red * channel(0) + (1 - red - blue) * channel(1) + blue * channel(2);
    if (past_luma < 0) return color.full_range() ? y : 16 + y * 219 / 255;
    const bool is_u = nv12 ? past_luma % 2 == 0 : past_luma < pixels / 4;
    const double chroma = is_u ? (channel(2) - y) / (1 - blue) : (channel(0) - y) / (1 - red);
    return 128 + chroma * (color.full_range() ? 0.5 : 112.0 / 255);
  });
  return WithRank(Inexact(std::move(frames), image), rgb.desc.rank() == 4 ? 4 : 2);
}

// Conversions pass through RGB.
Array ConvertColorReference(const v1::Step& step, const Inputs& inputs) {
  Conversion color = step.convert_color();
  const Conversion::Color target = color.target();
  Array image = inputs[0];
  if (color.source() >= Conversion::HSV) {
    if (color.source() == target) return image;
    image = SpaceReference(image, color.source(), false);
    color.set_source(Conversion::RGB);
  }
  if (target >= Conversion::NV12) color.set_target(Conversion::RGB);
  const double tolerance = image.tolerance;
  image = ToChannelsReference(color, image);
  image.tolerance = std::max(image.tolerance, tolerance);
  if (target >= Conversion::HSV) return SpaceReference(image, target, true);
  return target >= Conversion::NV12 ? YuvFrameReference(step.convert_color(), image) : image;
}

// Frames of any size and padding, as those of even sides with some bytes moved or left out.
struct Planes {
  const char* kind;
  int64_t width;
  int64_t height;
  int64_t pitch;
  int64_t chroma_pitch;

  bool nv12() const { return kind[0] == 'N'; }
  int64_t bytes() const {
    return pitch * height + chroma_pitch * ((height + 1) / 2) * (2 - nv12());
  }
  Planes Even() const {
    const int64_t across = width + width % 2;
    return {kind, across, height + height % 2, across, nv12() ? across : across / 2};
  }
  // Of the sample of Y, U or V for a pixel.
  int64_t Place(int plane, int64_t x, int64_t y) const {
    if (plane == 0) return y * pitch + x;
    const int64_t row = pitch * height + y / 2 * chroma_pitch;
    return row + (nv12() ? x / 2 * 2 + plane - 1
                         : x / 2 + (plane - 1) * chroma_pitch * ((height + 1) / 2));
  }
  void Copy(const Array& from, const Planes& layout, Array& to, const Planes& to_layout) const {
    for (int64_t i = 0; i < from.desc.shape[0] * height * width * 3; ++i) {
      const int64_t image = i / 3 / width / height;
      const auto place = [&](const Planes& each) {
        return image * each.bytes() + each.Place(i % 3, i / 3 % width, i / 3 / width % height);
      };
      to.values[place(to_layout)] = from.values[place(layout)];
    }
  }
  std::string Pitches() const { return StrCat(" pitch: ", pitch, " chroma_pitch: ", chroma_pitch); }

  Case Reading(const Array& flat) const {
    const int64_t images = flat.desc.shape[0];
    Array even = Zeros({kU8, {images, Even().height / 2 * 3, Even().width, 1}});
    Copy(flat, *this, even, Even());
    const std::string step = StrCat("convert_color { target: RGB source: ", kind);
    const Array whole = Reference({{step + " }"}, {even}}).value();
    Array rgb = Generate({kU8, {images, height, width, 3}},
                         [&](const Shape& index) { return whole.At(index); });
    rgb.tolerance = whole.tolerance;
    return {{StrCat(step, " width: ", width, " height: ", height, Pitches(), " }")}, {flat}, rgb};
  }

  Case Writing(const Array& rgb) const {
    const int64_t images = rgb.desc.shape[0];
    const Array grown =
        Generate({kU8, {images, Even().height, Even().width, 3}},
                 [&](const Shape& at) { return at[1] < height && at[2] < width ? rgb.At(at) : 0; });
    const std::string step = StrCat("convert_color { source: RGB target: ", kind);
    const Array even = Reference({{step + " }"}, {grown}}).value();
    const int64_t rows = bytes() == (height + (height + 1) / 2) * pitch ? bytes() / pitch : 1;
    Array frames = Zeros({kU8, {images, rows, bytes() / rows, 1}});
    Copy(even, Even(), frames, *this);
    frames.tolerance = even.tolerance;
    return {{StrCat(step, Pitches(), " }")}, {rgb}, frames};
  }
};

std::string DrawConvertColor(StepDraw& draw) {
  return draw.OneOf(
      {"source: RGB target: BGR", "source: RGB target: GRAY", "source: GRAY target: RGB",
       "source: BGR target: HSV", "source: RGB target: BGRA", "source: RGBA target: BGR",
       "source: NV12 target: RGB", "source: YCBCR target: BGR", "source: RGB target: NV12"},
      4);
}

std::vector<Case> ConvertColorExamples() {
  return {
      {{"convert_color { source: RGB target: GRAY }"},
       {WithGaps(Arbitrary({kU8, {11, 37, 3}}), 0, 2)}},
      {{"convert_color { source: NV12 target: BGRA }"}, {Arbitrary({kU8, {6, 34}})}},
      {{"convert_color { source: BGR target: I420 }"}, {Arbitrary({kU8, {6, 34, 3}})}},
      Planes{"I420", 5, 3, 7, 9}.Writing(Arbitrary({kU8, {1, 3, 5, 3}})),
      Planes{"NV12", 5, 3, 5, 6}.Reading(Arbitrary({kU8, {1, 1, 27, 1}})),
      {{"convert_color { source: RGB target: LAB }"}, {Arbitrary({kU8, {6, 34, 3}})}},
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
    if (source[0] == 'N') Add({Recolor(source, "RGB")}, {WithGaps(frame, 0, 62)});
    Add({"crop { width: 60 height: 51 }", Recolor(source, "RGB")}, {frame});
    Add({Recolor(source, "RGB"), "crop { x: 3 y: 1 width: 33 height: 32 }"}, {frame});
    const Array large = Random({kU8, {210, 150}});
    Add({Recolor(source, "BGR")}, {large});
    Add({Recolor(source, "RGB"), "crop { x: 67 y: 65 width: 70 height: 70 }"}, {large});
    for (const char* target : {"RGB", "GRAY"}) {
      Add({Recolor(source, target)}, {Random({kU8, {2, 9, 10, 1}})});
    }
  }
  Check();
}

TEST_F(ConvertColorTest, WritesYuvFrames) {
  for (const char* target : {"NV12", "I420"}) {
    for (const char* range :
         {"", "full_range: true", "yuv_matrix: BT709", "yuv_matrix: BT709 full_range: true"}) {
      for (const auto& [source, channels] : kColors) {
        Add({Recolor(source, target, range)}, {Random({kU8, {18, 134, channels}})});
      }
    }
    Add({Recolor("RGB", target)}, {Random({kU8, {3, 2, 2, 3}})});
    Add({Recolor("RGB", target)}, {Zeros({kU8, {0, 2, 2, 3}})});
    Add({"flip { horizontal: true }", Recolor("RGB", target)}, {Random({kU8, {6, 8, 3}})});
    Add({Recolor("GRAY", target)}, {Random({kU8, {6, 8}})});
  }
  Check();
}

TEST_F(ConvertColorTest, ReadsAndWritesFramesOfOddSizesAndWithPadding) {
  for (const char* kind : {"NV12", "I420"}) {
    const int64_t pair = kind[0] == 'N' ? 2 : 1;
    for (const auto& [width, height] : {std::pair{1, 1}, {131, 17}, {6, 5}, {5, 6}, {8, 4}}) {
      const int64_t chroma = (width + 1) / 2 * pair;
      for (const Planes planes :
           {Planes{kind, width, height, width, chroma}, Planes{kind, width, height, 160, 80 * pair},
            Planes{kind, width, height, width + 1, chroma + 135}}) {
        for (const int64_t images : {1, 2}) {
          Add(planes.Reading(Random({kU8, {images, 1, planes.bytes(), 1}})));
          Add(planes.Writing(Random({kU8, {images, height, width, 3}})));
        }
      }
    }
  }
  Check();
}

TEST_F(ConvertColorTest, FindsThePictureInRowsThatArePadded) {
  for (const char* kind : {"NV12", "I420"}) {
    const Planes planes{kind, 35, 9, 48, kind[0] == 'N' ? 48 : 24};
    const Array flat = Random({kU8, {1, 1, planes.bytes(), 1}});
    const Array rgb = WithRank(*planes.Reading(flat).expected, 3);
    const Array rows{{kU8, {14, 48}}, flat.values};
    Add({Recolor(kind, "RGB", "width: 35")}, {rows}, rgb);
    Add({Recolor(kind, "RGB", "width: 35 height: 9 pitch: 48")},
        {{{kU8, {planes.bytes()}}, flat.values}}, rgb);
    Array top = Generate({kU8, {6, 35, 3}}, [&](const Shape& index) { return rgb.At(index); });
    top.tolerance = rgb.tolerance;
    Add({Recolor(kind, "RGB", "width: 35 height: 6")}, {rows}, top);
    const Array luma = Generate({kU8, {6, 35, 1}}, [&](const Shape& index) {
      return rows.At({index[0], index[1]});
    });
    Add({Recolor(kind, "GRAY", "width: 35 height: 6")}, {rows}, luma);
    Add({Recolor(kind, "GRAY", "width: 35 height: 6 pitch: 48")},
        {{{kU8, {9 * 48}}, {flat.values.begin(), flat.values.begin() + 9 * 48}}}, luma);
  }
  Check();
}

TEST_F(ConvertColorTest, GoesToAndFromEachColorSpace) {
  for (const DataType dtype : {kU8, kF32}) {
    for (const Conversion::Color space :
         {Conversion::HSV, Conversion::HSV_FULL, Conversion::LAB, Conversion::YCBCR}) {
      const char* name = Conversion::Color_Name(space).c_str();
      const Array image = ColorImage({dtype, {2, 9, 31, 3}});
      Add({Recolor("BGR", name)}, {image});
      Add({Recolor(name, name)}, {image});
      const Array converted = dtype == kU8 ? image : SpaceReference(image, space, true);
      std::vector<double> values = converted.values;
      std::ranges::replace(values, kAnyValue, 359.0);
      Add({Recolor(name, "BGR")}, {ArrayOf(image.desc, values)});
    }
  }
  Add({Recolor("RGBA", "HSV")}, {Random({kU8, {9, 31, 4}})});
  Add({Recolor("GRAY", "HSV")}, {Random({kU8, {9, 31}})});
  Check();
  ExpectFused({{Recolor("HSV", "RGB") + " name: 'rgb'", Recolor("RGB", "YCBCR")},
               {Random({kU8, {9, 31, 3}})},
               std::nullopt,
               {"rgb"}},
              "map_pixels");
}

TEST(ConvertColorRefusalTest, NamesTheField) {
  const TensorDesc image{kU8, {6, 4, 3}};
  ExpectRefused({
      {{"convert_color { target: RGB }"}, {image}, "source"},
      {{"convert_color { source: RGB }"}, {image}, "target"},
      {{Recolor("99", "RGB")}, {image}, "source"},
      {{Recolor("RGB", "99")}, {image}, "target"},
      {{Recolor("RGB", "I420")}, {{kF32, {6, 4, 3}}}, "UINT8"},
      {{Recolor("I420", "NV12")}, {{kU8, {6, 4}}}, "target"},
      {{Recolor("RGB", "LAB")}, {{kU16, {6, 4, 3}}}, "UINT8"},
      {{Recolor("HSV", "RGB")}, {{kU8, {6, 4, 4}}}, "source"},
      {{Recolor("RGBA", "RGB")}, {image}, "source"},
      {{Recolor("NV12", "RGB")}, {image}, "source"},
      {{Recolor("NV12", "RGB")}, {{kU8, {7, 4}}}, "source"},
      {{Recolor("I420", "RGB")}, {{kU8, {6, 5}}}, "source"},
      {{Recolor("I420", "RGB")}, {{kU16, {6, 4}}}, "UINT8"},
      {{Recolor("NV12", "RGB")}, {{kU8, {6, 5}}}, "give width"},
      {{Recolor("NV12", "RGB")}, {{kU8, {36}}}, "needs width and height"},
      {{Recolor("I420", "RGB", "width: 5 height: 3")}, {{kU8, {26}}}, "has 27 bytes"},
      {{Recolor("I420", "GRAY", "width: 5")}, {{kU8, {6, 4}}}, "width"},
      {{Recolor("I420", "RGB", "height: 5")}, {{kU8, {6, 4}}}, "height"},
      {{Recolor("I420", "RGB", "height: -1")}, {{kU8, {6, 4}}}, "height"},
      {{Recolor("I420", "RGB", "pitch: 8")}, {{kU8, {6, 4}}}, "pitch"},
      {{Recolor("I420", "RGB", "chroma_pitch: 4")}, {{kU8, {6, 4}}}, "pitch"},
      {{Recolor("NV12", "RGB", "chroma_pitch: 3")}, {{kU8, {6, 4}}}, "chroma_pitch"},
      {{Recolor("I420", "RGB", "width: 2147483647 height: 2147483647 chroma_pitch: 2147483647")},
       {{kU8, {9}}},
       "bytes"},
      {{Recolor("RGB", "NV12", "pitch: 3")}, {image}, "pitch"},
      {{Recolor("RGB", "NV12", "width: 4")}, {image}, "width"},
      {{Recolor("RGB", "BGR", "pitch: 4")}, {image}, "pitch"},
      {{Recolor("NV12", "RGB", "yuv_matrix: 9")}, {{kU8, {6, 4}}}, "yuv_matrix"},
      {{Recolor("RGB", "BGR")}, {{kF64, {6, 4, 3}}}, "FLOAT64"},
  });
}

}  // namespace
}  // namespace pixmill::test
