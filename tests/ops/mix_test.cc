#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>
#include <numbers>

#include "server/ops/operators.h"
#include "tests/support/op_registry.h"

namespace pixmill::test {
namespace {

double InRowBefore(const Array& batch, Shape index) {
  index[0] = (index[0] + batch.desc.shape[0] - 1) % batch.desc.shape[0];
  return batch.At(index);
}

Array MixUpReference(const v1::Step& step, const Inputs& inputs) {
  const Array& batch = inputs[0];
  const double weight = step.mix_up().weight();
  return Generate(batch.desc, [&](const Shape& index) {
    if (weight == 1) return batch.At(index);
    // Each product is rounded to FLOAT32, as in torchvision.
    const double own = Stored(kF32, Stored(kF32, batch.At(index)) * Stored(kF32, weight));
    const double other =
        Stored(kF32, Stored(kF32, InRowBefore(batch, index)) * Stored(kF32, 1 - weight));
    return Stored(batch.desc.dtype, Stored(kF32, own + other));
  });
}

Array CutMixReference(const v1::Step& step, const Inputs& inputs) {
  const Array& batch = inputs[0];
  const auto& box = step.cut_mix().box();
  const auto covers = [&](int axis, int64_t at, int64_t size) {
    const auto edge = [&](int given) { return std::llround(1.0 * given * size / box[4 + axis]); };
    return edge(box[axis]) <= at && at < edge(box[axis] + box[2 + axis]);
  };
  return Generate(batch.desc, [&](const Shape& index) {
    const Shape& shape = batch.desc.shape;
    const bool inside = covers(0, index[2], shape[2]) && covers(1, index[1], shape[1]);
    return inside ? InRowBefore(batch, index) : batch.At(index);
  });
}

std::string DrawMixUpStep(StepDraw& draw) {
  draw.ReplaceImage(Arbitrary({kU8, {3, 9, 11, 3}}));
  return draw.OneOf({"", "alpha: 0.4", "weight: 0.25"});
}

std::string DrawCutMixStep(StepDraw& draw) {
  draw.ReplaceImage(Arbitrary({kU8, {3, 9, 11, 3}}));
  return draw.OneOf({"", "alpha: 4", "box: [1, 2, 7, 5]"});
}

std::vector<Case> MixUpExamples() {
  return {{{"mix_up { weight: 0.3 }"}, {Arbitrary({kU8, {3, 5, 7, 3}})}},
          {{"mix_up {}"}, {Arbitrary({kF32, {4, 36}})}}};
}

std::vector<Case> CutMixExamples() {
  return {{{"cut_mix { box: [1, 1, 13, 3] }"}, {Arbitrary({kU8, {3, 5, 17, 3}})}},
          {{"cut_mix { box: [2, 0, 6, 2] }"}, {Arbitrary({kF32, {2, 3, 8, 1}})}}};
}

const Registration kMixUp("mix_up", {.reference = MixUpReference,
                                     .draw = DrawMixUpStep,
                                     .examples = MixUpExamples});
const Registration kCutMix("cut_mix", {.reference = CutMixReference,
                                       .only_moves = true,
                                       .draw = DrawCutMixStep,
                                       .examples = CutMixExamples});

using MixTest = OpTest;

TEST_F(MixTest, MixUpPairsEachRowWithTheOneBefore) {
  Add({"mix_up { weight: 0.75 }"}, {ArrayOf({kF32, {3}}, {4, 8, 16})},
      ArrayOf({kF32, {3}}, {7, 7, 14}));
  for (const DataType dtype : Types({kU8, kF16, kF32})) {
    for (const Shape& shape : {Shape{1, 5}, {5, 1}, {2, 16}, {3, 4099}, {4, 5, 7, 3}, {0, 4}}) {
      Add({"mix_up { weight: 0.3 }"}, {Random({dtype, shape})});
      Add({"mix_up { alpha: 2 }"}, {Random({dtype, shape})});
    }
  }
  Add({"mix_up { weight: 0 }"}, {Random({kU8, {3, 50}, Quantization{0.5F, 9}})});
  Add({"mix_up { weight: 1 }"}, {ArrayOf({kF32, {2}}, {1, kInfinity})});
  EXPECT_GE(Check().largest_batch, 10);
}

TEST_F(MixTest, CutMixTakesAnyBoxOfAnyType) {
  for (const PixelFormat& format : Formats({{kU8, 3}, {kU8, 1}, {kF16, 2}, {kF32, 4}, {kI64, 1}})) {
    for (const char* box :
         {"0, 0, 37, 9", "36, 8, 1, 1", "5, 2, 20, 4", "3, 3, 0, 2", "", "1, 1, 1, 2, 3, 4"}) {
      Add({StrCat("cut_mix { box: [", box, "] }")},
          {Random({format.dtype, {3, 9, 37, format.channels}})});
    }
  }
  Add({"cut_mix { box: [0, 1, 1, 2] }"}, {Random({kU8, {4, 5, 1, 1}})});
  EXPECT_GE(Check().largest_batch, 8);
}

TEST_F(MixTest, CutMixLeavesPlanesWhereTheyLie) {
  Add({"transpose { perm: [0, 2, 3, 1] }", "cut_mix { box: [3, 1, 9, 4] }",
       "transpose { perm: [0, 3, 1, 2] }"},
      {Random({kF32, {3, 3, 6, 15}})});
  EXPECT_EQ(Check().outcomes[0].KernelNames(), "mix_rows");
}

TEST_F(MixTest, BothReadStridedAndUnalignedViews) {
  const Array batch = Random({kU8, {3, 6, 11, 3}});
  for (const char* mix : {"mix_up { weight: 0.6 }", "cut_mix { box: [2, 1, 5, 3] }"}) {
    Add({"flip { vertical: true }", mix}, {WithGaps(batch, 0, 5)});
    Add({"crop { y: 1 width: 11 height: 5 }", mix}, {Random({kU8, {1, 6, 11, 3}})});
  }
  Check();
}

std::vector<v1::Step> MixDraws(const v1::Step& step, const Shape& shape) {
  const Operator op = AllOperators().at(step.op_case());
  const Argument input{{kU8, shape}};
  std::vector<v1::Step> drawn;
  for (uint64_t seed = 0; seed < 4000; ++seed) {
    Dice dice({.seed = seed}, 0, Dice::kOwnChoices);
    drawn.push_back(op.draw(step, {&input, 1}, dice).value().at(0));
  }
  return drawn;
}

TEST(MixDrawTest, TheWeightHasABetaDistribution) {
  using Distribution = double (*)(double);
  const std::pair<double, Distribution> known[] = {
      {0.5, [](double x) { return std::asin(std::sqrt(x)) * 2 / std::numbers::pi; }},
      {1, [](double x) { return x; }},
      {2, [](double x) { return x * x * (3 - 2 * x); }},
      {1e-9, [](double /*x*/) { return 0.5; }},
      {1e9, [](double x) { return x < 0.5 ? 0.0 : 1.0; }}};
  for (const auto& [alpha, share_below] : known) {
    v1::Step step;
    step.mutable_mix_up()->set_alpha(alpha);
    const std::vector<v1::Step> drawn = MixDraws(step, {2, 2});
    for (const double x : {0.02, 0.2, 0.45, 0.7, 0.95}) {
      const auto below = std::ranges::count_if(
          drawn, [x](const v1::Step& each) { return each.mix_up().weight() < x; });
      EXPECT_NEAR(1.0 * below / drawn.size(), share_below(x), 0.025) << alpha << " at " << x;
    }
  }
}

TEST(MixDrawTest, TheBoxIsCutOffAtTheEdges) {
  v1::Step step;
  step.mutable_cut_mix();
  const std::vector<v1::Step> drawn = MixDraws(step, {2, 3000, 4000, 3});
  double area = 0;
  for (const v1::Step& each : drawn) {
    const auto& box = each.cut_mix().box();
    ASSERT_THAT(box,
                testing::ElementsAre(testing::Ge(0), testing::Ge(0), testing::Le(4000 - box[0]),
                                     testing::Le(3000 - box[1]), 4000, 3000));
    area += 1.0 * box[2] * box[3] / (4000 * 3000);
  }
  // A side of s keeps s - s^2 / 4 on average, and s^2 is uniform.
  EXPECT_NEAR(area / drawn.size(), 1.0 / 2 - 1.0 / 5 + 1.0 / 48, 0.01);
}

TEST(MixRefusalTest, NamesTheField) {
  const TensorDesc batch{kU8, {2, 4, 5, 3}};
  ExpectRefused({
      {{"mix_up { alpha: 0 }"}, {batch}, "alpha"},
      {{"mix_up { alpha: nan }"}, {batch}, "alpha"},
      {{"mix_up { weight: 1.5 }"}, {batch}, "weight"},
      {{"mix_up { weight: nan }"}, {batch}, "weight"},
      {{"mix_up { weight: 0.5 alpha: 2 }"}, {batch}, "in place of alpha"},
      {{"mix_up {}"}, {{kU8, {40, 50, 3}}}, "one image"},
      {{"mix_up {}"}, {{kF32, {}}}, "one number"},
      {{"mix_up {}"}, {{kI64, {4}}}, "INT64"},
      {{"cut_mix { alpha: inf }"}, {batch}, "alpha"},
      {{"cut_mix {}"}, {{kU8, {4, 5, 3}}}, "[N,H,W,C]"},
      {{"cut_mix {}"}, {{kU8, {2, 0, 5, 3}}}, "cannot be 0"},
      {{"cut_mix { box: [1, 2, 3] }"}, {batch}, "box takes 4 or 6"},
      {{"cut_mix { box: [3, 0, 3, 1] }"}, {batch}, "box"},
      {{"cut_mix { box: [-1, 0, 1, 1] }"}, {batch}, "box"},
      {{"cut_mix { box: [2147483647, 0, 2147483647, 1] }"}, {batch}, "box"},
      {{"cut_mix { box: [0, 0, 0, 0, 0, 0] }"}, {batch}, "box"},
      {{"cut_mix { box: [0, 0, 1, 1] alpha: 2 }"}, {batch}, "in place of alpha"},
  });
}

}  // namespace
}  // namespace pixmill::test
