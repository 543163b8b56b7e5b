// Noise and Erase.
#include <Random123/philox.h>

#include <cmath>
#include <numbers>

#include "tests/support/jpeg_cases.h"
#include "tests/support/op_registry.h"
#include "tests/support/reference_image.h"

namespace pixmill::test {
namespace {

// `index` is in [N,H,W,C].
double NormalNoiseAt(uint64_t seed, const Shape& index) {
  const auto word = [](uint64_t number) { return static_cast<uint32_t>(number); };
  const auto bits =
      r123::Philox4x32()({{word(index[2]), word(index[1]), word(index[0]), word(index[3] / 4)}},
                         {{word(seed), word(seed >> 32)}});
  const int64_t pair = index[3] & 2;
  const double radius = std::sqrt(-2 * std::log((static_cast<float>(bits[pair]) + 0.5F) * 0x1p-32));
  const double angle = 2 * std::numbers::pi * (bits[pair + 1] >> 8) * 0x1p-24;
  return radius * (index[3] % 2 == 0 ? std::cos(angle) : std::sin(angle));
}

Array NoiseReference(const v1::Step& step, const Inputs& inputs) {
  const v1::Noise& noise = step.noise();
  // A last axis that is too long for channels holds columns, and all others rows.
  Array image = inputs[0];
  const Shape& shape = inputs[0].desc.shape;
  const int64_t last = shape.empty() ? 1 : shape.back();
  if (shape.size() > 2 && last <= 16) {
    const int64_t height = shape.end()[-3];
    const int64_t width = shape.end()[-2];
    image.desc.shape = {image.desc.elements() / (height * width * last), height, width, last};
  } else {
    image.desc.shape = {1, image.desc.elements() / last, last, 1};
  }
  Array output = Generate(image.desc, [&](const Shape& index) {
    return image.At(index) + noise.mean() + noise.stddev() * NormalNoiseAt(noise.seed(), index);
  });
  output.desc = inputs[0].desc;
  return Inexact(std::move(output), inputs[0]);
}

std::string DrawNoise(StepDraw& draw) { return StrCat("stddev: 9 seed: ", draw.Below(100)); }

std::vector<Case> NoiseExamples() {
  return {{{"noise { stddev: 20 mean: 3 seed: -5 }"}, {Arbitrary({kU8, {5, 13, 3}})}}};
}

std::vector<Sketch> NoiseExtremes() {
  return {{{"noise { stddev: 1 }"}, {{kU8, {200, 65536, 65536, 1}}}}};
}

const Registration kNoise("noise", {.reference = NoiseReference,
                                    .draw = DrawNoise,
                                    .examples = NoiseExamples,
                                    .extremes = NoiseExtremes});

Array EraseReference(const v1::Step& step, const Inputs& inputs) {
  const v1::Erase& erase = step.erase();
  const Array image = AsImages(inputs[0]);
  Array output = Generate(image.desc, [&](const Shape& index) {
    const int64_t x = index[2] - erase.x();
    const int64_t y = index[1] - erase.y();
    if (x < 0 || y < 0 || x >= erase.width() || y >= erase.height()) return image.At(index);
    const double fill = FillOf(erase.fill(), image, index[3]);
    return erase.stddev() == 0 ? fill : fill + erase.stddev() * NormalNoiseAt(erase.seed(), index);
  });
  output.desc = inputs[0].desc;
  return erase.stddev() == 0 ? output : Inexact(std::move(output), inputs[0]);
}

std::string DrawErase(StepDraw& draw) {
  const int x = draw.Below(20) - 5;
  const int y = draw.Below(20) - 5;
  const char* noise = draw.OneOf({"", "", "stddev: 3 seed: 4"});
  return StrCat("fill: 9 x: ", x, " y: ", y, draw.Size(), noise);
}

std::vector<Case> EraseExamples() {
  return {
      {{"erase { x: 3 y: 1 width: 15 height: 2 fill: [1, 2, 3] }"}, {Arbitrary({kU8, {4, 21, 3}})}},
      {{"erase { x: 3 y: 1 width: 15 height: 2 fill: 99 stddev: 9 }"},
       {Arbitrary({kU8, {4, 21, 3}})}}};
}

const Registration kErase("erase", {.reference = EraseReference,
                                    .draw = DrawErase,
                                    .examples = EraseExamples});

using NoiseTest = OpTest;

TEST_F(NoiseTest, FollowsPhiloxForAnyTensor) {
  for (const auto& [dtype, channels] : Formats({{kU8, 3}, {kF32, 1}, {kF32, 7}})) {
    Add({"noise { stddev: 30 mean: -4 seed: 81985529216486895 }"},
        {Random({dtype, {2, 19, 67, channels}})});
    Add({"noise { stddev: 2 seed: -1 }"}, {WithGaps(Random({dtype, {3, 5, channels}}), 1, 2)});
  }
  for (const Shape& shape : {Shape{}, {70}, {0, 3}, {3, 5, 70}, {2, 2, 3, 4, 1}}) {
    Add({"noise { stddev: 30 seed: 7 }"}, {Random({kF32, shape})});
  }
  Check();
}

TEST_F(NoiseTest, IsNormalAndIndependent) {
  Add({"noise { stddev: 1 seed: 3 }"}, {Zeros({kF32, {2, 100, 100, 7}})});
  const std::vector<double> values = Check().outcomes[0].output.values;
  const auto mean_of = [&](const auto& term) {
    double sum = 0;
    for (size_t i = 0; i < values.size(); ++i) sum += term(i);
    return sum / static_cast<double>(values.size());
  };
  for (const auto& [power, moment] : {std::pair{1, 0.0}, {2, 1.0}, {3, 0.0}, {4, 3.0}}) {
    EXPECT_NEAR(mean_of([&, n = power](size_t i) { return std::pow(values[i], n); }), moment,
                0.008 * power * power);
  }
  // The next channel, pixel, row and image.
  for (const size_t lag : {1, 4, 7, 700, 70'000}) {
    EXPECT_NEAR(mean_of([&](size_t i) { return values[i] * values[(i + lag) % values.size()]; }), 0,
                0.015);
  }
}

TEST_F(NoiseTest, KeepsItsBytesUnderACropAndAFlip) {
  ExpectFused({.steps = {"name: 'noisy' noise { stddev: 20 seed: 1 }",
                         "crop { x: 67 y: 5 width: 9 height: 20 }", "flip { vertical: true }"},
               .inputs = {Random({kU8, {30, 80, 3}})},
               .kept = {"noisy"}},
              "noise");
}

using EraseTest = OpTest;

TEST_F(EraseTest, ClipsTheBoxToTheImage) {
  for (const DataType dtype : {kU8, kF32, kI32, kI64, kBool}) {
    for (const char* box :
         {"x: 3 y: 2 width: 20 height: 4", "x: -4 y: -1 width: 9 height: 3",
          "x: 30 y: 5 width: 2147483647 height: 2147483647", "width: 37 height: 9",
          "x: -2147483648 width: 2147483647 height: 3", "x: 37 width: 1 height: 1", "height: 2"}) {
      Add({StrCat("erase { fill: [1, 0, 200] ", box, " }")}, {Random({dtype, {2, 9, 37, 3}})});
    }
  }
  Add({"erase { x: 1 width: 2 height: 2 }"}, {Random({kU8, {4, 5}, Quantization{0.5F, 7}})});
  Add({"erase { x: 1 y: 1 width: 70 height: 20 fill: [9, 99, 199] stddev: 30 seed: 2 }"},
      {Random({kU8, {2, 23, 75, 3}})});
  Check();
}

TEST_F(EraseTest, AddsOnlyItsBoxToTheStepsAroundIt) {
  const std::string normalize = "name: 'a1' normalize { mean: [1, 2, 3] stddev: [4, 5, 6] }";
  const std::string planes = "transpose { perm: [2, 0, 1] }";
  const std::string erase = "name: 'a2' erase { x: 5 y: 3 width: 11 height: 9 fill: [1, 2, 3] ";
  const auto fuses = [&](std::vector<std::string> steps, const std::string& kernels) {
    ExpectFused(
        {.steps = std::move(steps), .inputs = {Random({kU8, {20, 30, 3}})}, .kept = {"a1", "a2"}},
        kernels);
  };
  fuses({normalize, erase + "}", planes}, "pad pad");
  fuses({"resize { filter: LINEAR width: 40 height: 24 }", "crop { x: 2 width: 30 height: 22 }",
         "flip { horizontal: true }", "convert_color { source: RGB target: BGR }", normalize,
         erase + "stddev: 1 }", "flip { vertical: true }",
         "crop { x: 7 y: 1 width: 20 height: 18 }", planes},
        "resize noise");
  fuses({"name: 'a1' color_matrix { matrix: [0, 1, 0, 0.5, 0, 0.5, 1, 0.1, 0] }", erase + "}",
         "convert_color { source: RGB target: BGR }"},
        "read_pixels pad");
  fuses({"name: 'a1' inputs: ['a', 'a'] add {}", "flip { horizontal: true }", erase + "}",
         "crop { x: 7 y: 1 width: 20 height: 18 }", "flip { vertical: true }"},
        "elementwise pad_rows");
  fuses({"name: 'a1' erase { x: 9 width: 3 height: 9 }", erase + "}"},
        "pad_rows pad_rows pad_rows");
}

TEST(EraseDecodingTest, StillLetsADecoderLeavePixelsOut) {
  Case graph = WindowCase(DecodeCase(samples::Jpeg(samples::Scene(200, 200, 3, 30, 1), {})),
                          {100, 30, 20, 20});
  graph.steps.emplace_back("erase { x: 3 width: 4 height: 5 }");
  EXPECT_LT(PlanOf(graph).value().device_bytes, 200 * 200 * 3 / 4);
}

TEST(NoiseRefusalTest, NamesTheField) {
  const TensorDesc image{kU8, {4, 5, 3}};
  ExpectRefused({
      {{"noise { stddev: -1 }"}, {image}, "stddev"},
      {{"noise { stddev: nan }"}, {image}, "stddev"},
      {{"noise { stddev: 1 mean: inf }"}, {image}, "mean"},
      {{"noise { stddev: 1 }"}, {{kI64, {4}}}, "INT64"},
      {{"erase { width: -1 height: 1 }"}, {image}, "width"},
      {{"erase { fill: [1, 2] }"}, {image}, "fill"},
      {{"erase { stddev: 1e39 }"}, {image}, "stddev"},
      {{"erase { stddev: 1 }"}, {{kBool, {4, 5}}}, "stddev"},
      {{"erase {}"}, {{kU8, {4}}}, "an image's shape"},
  });
}

}  // namespace
}  // namespace pixmill::test
