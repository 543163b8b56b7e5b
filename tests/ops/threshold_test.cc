#include "server/base/stored_value.h"
#include "tests/support/op_registry.h"
#include "tests/support/reference_stencil.h"

namespace pixmill::test {
namespace {

using v1::Threshold;

// The first level whose classes' means are furthest apart, weighted by their sizes.
double OtsuLevel(const std::vector<double>& values) {
  double best = 0;
  long double best_variance = 0;
  for (int level = 0; level < 256; ++level) {
    long double counts[2] = {0, 0};
    long double sums[2] = {0, 0};
    for (const double value : values) {
      counts[value > level ? 1 : 0] += 1;
      sums[value > level ? 1 : 0] += value;
    }
    if (counts[0] * counts[1] == 0) continue;
    const long double apart = sums[0] * counts[1] - sums[1] * counts[0];
    const long double variance = apart * apart / (counts[0] * counts[1]);
    if (variance <= best_variance) continue;
    best = level;
    best_variance = variance;
  }
  return best;
}

// For each element, in real values; kAnyValue where rounding decides.
Array ThresholdLevels(const Threshold& threshold, const Array& input) {
  const TensorDesc& desc = input.desc;
  const bool whole = !IsFloat(desc.dtype) && !desc.quantization;
  if (threshold.has_level()) {
    const double level = whole ? std::floor(threshold.level()) : threshold.level();
    return Generate(desc, [&](const Shape& /*at*/) { return Stored(kF32, level); });
  }
  if (threshold.method() == Threshold::OTSU) {
    const Array images = AsImages(input);
    std::map<std::pair<int64_t, int64_t>, std::vector<double>> planes;
    Generate(images.desc, [&](const Shape& at) {
      return planes[{at[0], at[3]}].emplace_back(images.At(at));
    });
    for (auto& [key, values] : planes) values = {OtsuLevel(values)};
    return Generate(images.desc, [&](const Shape& at) { return planes[{at[0], at[3]}][0]; });
  }
  const std::vector<double> weights = threshold.method() == Threshold::ADAPTIVE_MEAN
                                          ? EvenWeights(threshold.size())
                                          : BellWeights(0, threshold.size());
  const bool inverted = threshold.mode() == Threshold::BINARY_INVERTED;
  double offset = threshold.offset();
  if (whole) offset = inverted ? std::floor(offset) : std::ceil(offset);
  Array levels = Blurred(input, weights, weights, v1::Sampling::REPLICATE);
  const double doubt = whole ? 0 : Inexact(levels, input).tolerance * QuantizationOf(input).scale;
  for (size_t i = 0; i < levels.values.size(); ++i) {
    double& level = levels.values[i];
    const bool unsure = RoundsEitherWay(desc.dtype, level);
    level = Real(desc, Stored(desc.dtype, level)) - offset;
    if (unsure || std::abs(level - Real(desc, input.values[i])) < doubt) level = kAnyValue;
  }
  return levels;
}

Array ThresholdReference(const v1::Step& step, const Inputs& inputs) {
  const Threshold& threshold = step.threshold();
  const TensorDesc& desc = inputs[0].desc;
  double most =
      IsFloat(desc.dtype) || desc.quantization ? 1 : static_cast<double>(HighestOf(desc.dtype));
  if (threshold.has_max_value()) most = threshold.max_value();
  const Array levels = ThresholdLevels(threshold, inputs[0]);
  Array output{desc, inputs[0].values};
  for (size_t i = 0; i < output.values.size(); ++i) {
    const double value = Real(desc, output.values[i]);
    const double level = levels.values[i];
    const std::pair<double, double> above_and_not[] = {{most, 0},      {most, 0},  {0, most},
                                                       {level, value}, {value, 0}, {0, value}};
    const auto [above, not_above] = above_and_not[threshold.mode()];
    output.values[i] =
        level == kAnyValue ? kAnyValue : StoreReal(desc, value > level ? above : not_above);
  }
  return output;
}

std::string DrawThreshold(StepDraw& draw) {
  return draw.OneOf({"level: 99.5", "level: 50 mode: TO_ZERO", "level: 200 mode: TRUNCATE",
                     "method: OTSU", "method: ADAPTIVE_MEAN size: 3"},
                    3);
}

std::vector<Case> ThresholdExamples() {
  const Array image = Arbitrary({kU8, {5, 9}});
  return {{{"threshold { level: 99 }"}, {image}},
          {{"threshold { method: OTSU }"}, {image}},
          {{"threshold { method: ADAPTIVE_MEAN size: 3 offset: 2 }"}, {image}}};
}

const Registration kThreshold("threshold", {.reference = ThresholdReference,
                                            .draw = DrawThreshold,
                                            .examples = ThresholdExamples});

constexpr const char* kThresholdModes[] = {"BINARY", "BINARY_INVERTED", "TRUNCATE", "TO_ZERO",
                                           "TO_ZERO_INVERTED"};

using ThresholdTest = OpTest;

TEST_F(ThresholdTest, AppliesEachModeAtAFixedLevel) {
  for (const DataType dtype : Types({kU8, kF32})) {
    for (const char* mode : kThresholdModes) {
      for (const char* fields : {"level: 31.5", "level: 9 max_value: 77.5", "level: -3"}) {
        Add({StrCat("threshold { mode: ", mode, " ", fields, " }")}, {Random({dtype, {700}})});
      }
    }
  }
  Add({"threshold { level: 3.2 }"}, {Random({kU8, {99}, Quantization{0.5F, 100}})});
  Add({"threshold { level: 0 }"}, {ArrayOf({kF32, {4}}, {kNan, kInfinity, -kInfinity, 0})},
      ArrayOf({kF32, {4}}, {0, 1, 0, 0}));
  Check();
}

TEST_F(ThresholdTest, FindsOtsusLevelForEachChannelOfEachImage) {
  for (const char* mode : kThresholdModes) {
    Add({StrCat("threshold { method: OTSU mode: ", mode, " }")}, {Random({kU8, {2, 9, 13, 3}})});
  }
  // TRUNCATE shows the level. It is the first of equals, and 0 for a flat channel.
  const TensorDesc row{kU8, {1, 3, 3}};
  Add({"threshold { method: OTSU mode: TRUNCATE }"},
      {ArrayOf(row, {10, 7, 0, 20, 7, 254, 30, 7, 255})},
      ArrayOf(row, {10, 0, 0, 10, 0, 0, 10, 0, 0}));
  Add({"threshold { method: OTSU }"}, {Zeros({kU8, {0, 4, 4, 3}})});
  Check();
}

TEST_F(ThresholdTest, ComparesWithTheNeighbourhood) {
  for (const PixelFormat& format : Formats({{kU8, 1}})) {
    for (const char* fields :
         {"MEAN size: 3", "MEAN size: 11 offset: 1.5 max_value: 9",
          "GAUSSIAN size: 5 offset: 1.5 mode: BINARY_INVERTED", "GAUSSIAN size: 15 offset: -2"}) {
      Add({StrCat("threshold { method: ADAPTIVE_", fields, " }")},
          {Random({format.dtype, {35, 67, format.channels}}, 0, 12)});
    }
  }
  Add({"threshold { method: ADAPTIVE_MEAN size: 3 offset: 4 }"},
      {Random({kU8, {9, 9}, Quantization{0.25F, 101}})});
  Check();
}

TEST(ThresholdRefusalTest, NamesTheField) {
  const TensorDesc image{kU8, {4, 5, 3}};
  ExpectRefused({
      {{"threshold {}"}, {image}, "level"},
      {{"threshold { level: nan }"}, {image}, "level"},
      {{"threshold { level: 1 max_value: inf }"}, {image}, "max_value"},
      {{"threshold { level: 1 mode: 9 }"}, {image}, "mode"},
      {{"threshold { level: 1 method: 9 }"}, {image}, "method"},
      {{"threshold { level: 1 size: 3 }"}, {image}, "size"},
      {{"threshold { level: 1 method: OTSU }"}, {image}, "level"},
      {{"threshold { method: OTSU offset: 1 }"}, {image}, "offset"},
      {{"threshold { method: OTSU }"}, {{kF32, {4, 5}}}, "inputs"},
      {{"threshold { method: ADAPTIVE_MEAN }"}, {image}, "size"},
      {{"threshold { method: ADAPTIVE_MEAN size: 1 }"}, {image}, "size"},
      {{"threshold { method: ADAPTIVE_MEAN size: 3 mode: TRUNCATE }"}, {image}, "mode"},
  });
}

}  // namespace
}  // namespace pixmill::test
