#include <cmath>

#include "tests/support/op_registry.h"
#include "tests/support/reference_image.h"

namespace pixmill::test {
namespace {

Array GammaReference(const v1::Step& step, const Inputs& inputs) {
  const TensorDesc& desc = inputs[0].desc;
  const Quantization stored = desc.quantization.value_or(Quantization{});
  const double white =
      IsFloat(desc.dtype) || desc.quantization ? 1 : static_cast<double>(HighestOf(desc.dtype));
  const double gain = step.gamma().has_gain() ? step.gamma().gain() : 1;
  Array output{desc};
  for (const double value : inputs[0].values) {
    const double base = std::max<double>(Real(desc, value), 0) / white;
    const double real = white * gain * std::pow(base, step.gamma().gamma());
    output.values.push_back(real / stored.scale + stored.zero_point);
  }
  return Inexact(std::move(output), inputs[0]);
}

std::string DrawGamma(StepDraw& draw) { return StrCat("gamma: ", draw.Number(0.4, 1.5)); }

std::vector<Case> GammaExamples() {
  return {{{"gamma { gamma: 2.2 }"}, {Arbitrary({kU8, {11, 37, 3}})}},
          {{"gamma { gamma: 0.5 gain: 2 }"}, {Arbitrary({kF32, {11, 37}})}}};
}

const Registration kGamma("gamma", {.reference = GammaReference,
                                    .draw = DrawGamma,
                                    .examples = GammaExamples});

using GammaTest = OpTest;

TEST_F(GammaTest, UnlikeExponentsShareALaunch) {
  for (const DataType dtype : Types({kU8, kU16, kF32})) {
    for (const double exponent : {0.3, 1.0, 2.2}) {
      Add({StrCat("gamma { gamma: ", exponent, " gain: 1.1 }")}, {Random({dtype, {9, 33, 3}})});
    }
  }
  EXPECT_GE(Check().largest_batch, 3);
}

TEST_F(GammaTest, RoundsBytesExactlyAndMakesQuantizedValuesReal) {
  Add({"gamma { gamma: 2 }"}, {ArrayOf({kU8, {5}}, {0, 11, 12, 128, 255})},
      ArrayOf({kU8, {5}}, {0, 0, 1, 64, 255}));
  Add({"gamma { gamma: 2 }"}, {ArrayOf({kF32, {4}}, {-3, 0, kNan, kInfinity})},
      ArrayOf({kF32, {4}}, {0, 0, kNan, kInfinity}));
  Add({"gamma { gamma: 0.7 }"}, {Random({kU8, {300}, Quantization{0.01F, 20}})});
  Check();
}

TEST(GammaRefusalTest, NamesTheField) {
  const TensorDesc image{kU8, {4, 5, 3}};
  ExpectRefused({
      {{"gamma { gamma: nan }"}, {image}, "gamma must be above 0"},
      {{"gamma { gamma: 1 gain: nan }"}, {image}, "gain"},
      {{"gamma { gamma: 0 }"}, {image}, "gamma must be above 0"},
      {{"gamma { gamma: 1e300 }"}, {image}, "gamma must be"},
      {{"gamma { gamma: 1 gain: 1e38 }"}, {image}, "gain"},
      {{"gamma { gamma: 1 }"}, {{kF64, {4}}}, "FLOAT64"},
  });
}

}  // namespace
}  // namespace pixmill::test
