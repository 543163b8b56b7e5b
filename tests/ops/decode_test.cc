// Decode and Encode as steps. The codecs themselves are tested in tests/unit.
#include <algorithm>

#include "tests/support/jpeg_cases.h"
#include "tests/support/op_registry.h"
#include "tests/support/op_tester.h"
#include "tests/support/reference.h"
#include "tests/support/sample_profiles.h"

namespace pixmill::test {
namespace {

std::string DrawDecode(StepDraw& draw) {
  draw.ReplaceImage(FileOf(samples::Png(samples::Noise(3))));
  return draw.OneOf({"", "color: BGR", "color: GRAY", "color: RGBA dtype: UINT16"}, 2);
}

std::vector<Case> DecodeExamples() {
  const samples::File hidden =
      samples::PngWithProfile(samples::Flat({9, 8, 7, 0}), samples::WideProfile(2));
  return {DecodeCase(samples::Jpeg(samples::Scene(27, 18, 3, 30, Seed()),
                                   {.subsample_x = 2, .subsample_y = 2, .quality = 75})),
          {{"decode { to_srgb: true background: [1, 2, 3] }"},
           {FileOf(hidden)},
           DecodeCase(samples::Png(samples::Flat({1, 2, 3}))).expected}};
}

const Registration kDecode("decode", {.draw = DrawDecode, .examples = DecodeExamples});

using DecodeTest = OpTest;

Array PixelsOf(const samples::Image& image) {
  return {{image.bits == 8 ? kU8 : kU16, {image.height, image.width, image.channels}},
          {image.values.begin(), image.values.end()}};
}

TEST_F(DecodeTest, TurnsEachOrientationUpright) {
  for (int orientation = 1; orientation <= 8; ++orientation) {
    const samples::File jpeg =
        samples::Jpeg(samples::Noise(3), {.exif = samples::Exif(orientation, false)});
    const Array stored = PixelsOf(samples::ReadJpeg(jpeg));
    const Array upright = Upright(stored, orientation);
    Add({"decode {}"}, {FileOf(jpeg)}, upright);
    Add({"decode { ignore_orientation: true }"}, {FileOf(jpeg)}, stored);
    Add({"decode {}", "crop { x: 1 y: 2 width: 5 height: 4 }"}, {FileOf(jpeg)},
        Generate({kU8, {4, 5, 3}}, [&](const Shape& index) {
          return upright.At({index[0] + 2, index[1] + 1, index[2]});
        }));

    // A square is turned where it lies.
    const Array square = Random({kU8, {40, 40, 3}});
    const samples::Image image{40, 40, 3, 8, {square.values.begin(), square.values.end()}};
    Add({"decode {}"}, {FileOf(samples::Tiff({image}, {.orientation = orientation}))},
        Upright(square, orientation));
  }
  Check();
}

TEST_F(DecodeTest, MakesOnlyThePixelsThatACropOrAResizeReads) {
  const std::string smooth = "resize { filter: LINEAR_ANTIALIAS shorter_side: 32 }";
  const std::string corner = "crop { x: 3 y: 5 width: 9 height: 8 }";
  const std::vector<std::vector<std::string>> shrinking = {
      {smooth, corner},
      {corner},
      {"pad { left: 8 top: 8 right: 8 bottom: 8 fill: 9 }", corner},
      {"pad { left: 10 top: 2 border: REFLECT_101 }", corner},
      {"pad { right: 60 bottom: 60 border: REFLECT_101 }",
       "crop { x: 115 y: 88 width: 20 height: 9 }"},
      {"flip { horizontal: true }", "crop { x: 21 y: 13 width: 50 height: 60 }", corner},
      {"crop { x: 21 y: 13 width: 50 height: 60 }", smooth, corner},
      {corner, smooth},
      {"flip { vertical: true }", "resize { filter: LINEAR width: 50 height: 40 }", corner},
      {"crop { x: 7 y: 9 width: 1 height: 20 }", "resize { filter: AREA width: 3 height: 7 }"},
      {"crop { x: 7 y: 9 width: 20 height: 1 }", "resize { filter: NEAREST width: 9 height: 2 }"}};
  for (int orientation = 1; orientation <= 8; ++orientation) {
    const samples::File jpeg = samples::Jpeg(
        samples::Scene(120, 90, 3, 255, Seed()),
        {.subsample_x = 2, .subsample_y = 2, .exif = samples::Exif(orientation, false)});
    const Array upright = Upright(PixelsOf(samples::ReadJpeg(jpeg)), orientation);
    for (std::vector<std::string> steps : shrinking) {
      const Array expected = Reference({steps, {upright}}).value();
      steps.insert(steps.begin(), "decode {}");
      Add(steps, {FileOf(jpeg)}, expected);
    }
    for (const Outcome& outcome : Check().outcomes) {
      EXPECT_LT(outcome.device_bytes, upright.desc.bytes());
    }
  }
}

TEST_F(DecodeTest, MakesTheWholeImageIfAnythingElseReadsIt) {
  const samples::File jpeg = samples::Jpeg(samples::Scene(60, 50, 3, 255, Seed()));
  const std::string small = "crop { x: 3 y: 5 width: 9 height: 8 }";
  const std::string enlarge = "resize { filter: NEAREST width: 60 height: 50 }";
  const std::string named = "name: 'whole' flip { vertical: true }";
  const std::vector<std::vector<std::string>> sharing = {
      {named, small, "name: 'part' " + enlarge, "inputs: ['whole', 'part'] concat {}"},
      {named, "name: 'twice' inputs: ['whole', 'whole'] concat {}", "inputs: 'whole' " + small,
       "name: 'part' " + enlarge, "inputs: ['twice', 'part'] concat {}"},
      {"reshape { shape: [1, 3000, 3] }", "crop { x: 7 width: 600 height: 1 }",
       "reshape { shape: [10, 60, 3] }", enlarge}};
  for (std::vector<std::string> steps : sharing) {
    const Array expected = Reference({steps, {PixelsOf(samples::ReadJpeg(jpeg))}}).value();
    steps.insert(steps.begin(), "decode {}");
    Add(steps, {FileOf(jpeg)}, expected);
  }
  Check();
}

TEST_F(DecodeTest, GivesTheColorAndDepthAskedFor) {
  const samples::Image rgba = samples::Noise(4);
  const Array pixels = PixelsOf(rgba);
  const Array png = FileOf(samples::Png(rgba));
  TensorDesc three = pixels.desc;
  three.shape[2] = 3;
  Add({"decode { color: RGBA }"}, {png}, pixels);
  Add({"decode { color: RGBA }"}, {WithGaps(png, 0, 1)}, pixels);
  Add({"decode { color: BGR }"}, {png}, Generate(three, [&](const Shape& index) {
        return pixels.At({index[0], index[1], 2 - index[2]});
      }));
  three.dtype = kU16;
  Add({"decode { dtype: UINT16 }"}, {png},
      Generate(three, [&](const Shape& index) { return pixels.At(index) * 257; }));
  const samples::Image grey = samples::Noise(1, 16);
  Add({"decode { color: GRAY dtype: UINT16 }"}, {FileOf(samples::Png(grey))}, PixelsOf(grey));
  Check();
}

TEST_F(DecodeTest, GoesThroughFilesWithinOneRequest) {
  const char* flip = "flip { horizontal: true }";
  const Array image = Random({kU8, {21, 34, 3}});
  Add({flip, "encode {}", "decode {}", "transpose {}", "encode { format: PNG }", "decode {}",
       "transpose {}", flip},
      {image}, image);
  const Array deep = Random({kU16, {9, 34, 4}});
  Add({"encode {}", "decode { color: RGBA dtype: UINT16 }"}, {WithGaps(deep, 0, 3)}, deep);
  // One tensor waits on the device while the other is a file.
  Add({StrCat("name: 'waiting' ", flip), "encode {}", "name: 'back' decode {}",
       "inputs: ['back', 'waiting'] subtract {}"},
      {image}, Zeros(image.desc));
  // The file is put together on the device.
  const samples::Image noise = samples::Noise(3);
  const samples::File png = samples::Png(noise);
  Add({"concat {}", "decode {}"},
      {FileOf({png.begin(), png.begin() + 301}), FileOf({png.begin() + 301, png.end()})},
      PixelsOf(noise));

  Array smooth = Generate({kU8, {24, 20, 3}}, [](const Shape& index) {
    return static_cast<double>(60 + index[0] + 2 * index[1] + 40 * index[2]);
  });
  smooth.tolerance = 8;
  for (const char* format : {"JPEG", "WEBP"}) {
    Add({flip, StrCat("encode { quality: 100 format: ", format, " }"), "decode {}", flip}, {smooth},
        smooth);
  }
  Check();
}

TEST(DecodeRefusalTest, NamesTheCause) {
  samples::File png = samples::Png(samples::Noise(3));
  for (const char* color : {"NV12", "I420", "HSV", "HSV_FULL", "LAB", "YCBCR"}) {
    ExpectRefused({{StrCat("decode { color: ", color, " }")}, {FileOf(png)}}, "color");
  }
  ExpectRefused({{"decode { dtype: FLOAT32 }"}, {FileOf(png)}}, "dtype");
  png.resize(png.size() / 2);
  ExpectRefused({{"reshape { shape: -1 }", "inputs: 'a' decode {}"}, {FileOf(png)}}, "PNG", 1,
                Reason::kBadImage);
  const TensorDesc image{kU8, {4, 5, 3}};
  ExpectRefused({
      {{"decode {}"}, {image}, "inputs"},
      {{"decode {}"}, {{kI8, {100}}}, "UINT8"},
      {{"decode {}"}, {{kU8, {100}}}, "JPEG", 0, Reason::kBadImage},
  });
}

}  // namespace
}  // namespace pixmill::test
