// The operators that draw other steps. Those steps have their own references, so these tests are
// about what is drawn. tests/python/test_torchvision.py compares that with torchvision.
#include <algorithm>
#include <cmath>
#include <set>

#include "server/ops/operators.h"
#include "tests/support/op_registry.h"
#include "tests/support/op_request.h"

namespace pixmill::test {
namespace {

template <const char* kStep>
std::vector<Case> AugmentExample() {
  return {{{kStep}, {Arbitrary({kU8, {21, 37, 3}})}}};
}

template <const char* kFields>
std::string AugmentFields(StepDraw& /*draw*/) {
  return kFields;
}

#define REGISTER_AUGMENTATION(Name, name, fields)          \
  constexpr char k##Name##Fields[] = fields;               \
  constexpr char k##Name##Step[] = name " { " fields " }"; \
  const Registration k##Name(                              \
      name, {.draw = AugmentFields<k##Name##Fields>, .examples = AugmentExample<k##Name##Step>})

REGISTER_AUGMENTATION(RandomResizedCrop, "random_resized_crop", "width: 19 height: 23");
REGISTER_AUGMENTATION(RandomResize, "random_resize", "width: 19 scale: [0.5, 1.5]");
REGISTER_AUGMENTATION(RandomCrop, "random_crop", "width: 25 padding: 2 pad_if_needed: true");
REGISTER_AUGMENTATION(RandomFlip, "random_flip", "vertical: 1");
REGISTER_AUGMENTATION(RandomAffine, "random_affine", "degrees: 20 scale: [0.8, 1.1]");
REGISTER_AUGMENTATION(RandomPerspective, "random_perspective", "distortion: 0.4");
REGISTER_AUGMENTATION(ColorJitter, "color_jitter", "brightness: 0.4 saturation: 0.4");
REGISTER_AUGMENTATION(RandomErasing, "random_erasing", "fill: 7");
REGISTER_AUGMENTATION(RandAugment, "rand_augment", "count: 1");
REGISTER_AUGMENTATION(TrivialAugment, "trivial_augment", "bins: 5");
#undef REGISTER_AUGMENTATION

using StepChain = std::vector<v1::Step>;

// For the items at positions 0 to 1,999.
std::vector<StepChain> ChainsOf(const std::string& text, int64_t width, int64_t height) {
  const v1::Step step = RequestOf({{text}})->steps(0);
  const Operator op = AllOperators().at(step.op_case());
  const Argument image{{kU8, {height, width, 3}}};
  std::vector<StepChain> chains;
  for (uint64_t position = 0; position < 2000; ++position) {
    Dice dice({.seed = 1, .position = position}, 0, Dice::kOwnChoices);
    chains.push_back(op.draw(step, {&image, 1}, dice).value());
  }
  return chains;
}

template <typename Measure>
std::set<double> ValuesIn(const std::vector<StepChain>& chains, Measure measure) {
  std::set<double> values;
  for (const StepChain& chain : chains) values.insert(measure(chain));
  return values;
}

void ExpectToSpan(const std::set<double>& values, double low, double high, double slack) {
  EXPECT_NEAR(*values.begin(), low, slack);
  EXPECT_NEAR(*values.rbegin(), high, slack);
}

TEST(AugmentDrawTest, AResizedCropCoversItsRangesAndStaysInside) {
  const auto chains =
      ChainsOf("random_resized_crop { width: 9 scale: [0.1, 0.3] ratio: [1, 2] }", 600, 400);
  const auto of_crop = [&](auto measure) {
    return ValuesIn(chains, [&](const StepChain& chain) { return measure(chain[0].crop()); });
  };
  ExpectToSpan(of_crop([](auto& c) { return c.width() * c.height() / 24e4; }), 0.1, 0.3, 0.005);
  ExpectToSpan(of_crop([](auto& c) { return 1.0 * c.width() / c.height(); }), 1, 2, 0.02);
  EXPECT_EQ(*of_crop([](auto& c) { return c.x(); }).begin(), 0);
  EXPECT_EQ(*of_crop([](auto& c) { return c.y() + c.height(); }).rbegin(), 400);
  EXPECT_EQ(chains[0][1].ShortDebugString(),
            "resize { filter: LINEAR_ANTIALIAS width: 9 height: 9 }");
}

TEST(AugmentDrawTest, AResizeCoversItsScalesAndRatios) {
  const auto widths = [](const std::string& fields) {
    return ValuesIn(ChainsOf("random_resize { width: 200 " + fields + " }", 600, 400),
                    [](const StepChain& chain) { return chain[0].resize().width(); });
  };
  ExpectToSpan(widths(""), 300, 300, 0);
  ExpectToSpan(widths("longest: 1 scale: [0.5, 2]"), 100, 400, 1);
  ExpectToSpan(widths("scale: [0.25, 1] scale_is_area: true"), 300, 600, 3);
  ExpectToSpan(widths("ratio: [4, 4] ratio_probability: 0.5"), 300, 600, 0);
  ExpectToSpan(widths("scale: [0.333, 0.333] round_down: true"), 99, 99, 0);
}

TEST(AugmentDrawTest, AThinImageGetsACentredCrop) {
  const auto crop = [](int64_t width, int64_t height) {
    return ChainsOf("random_resized_crop { width: 9 }", width, height)[0][0].ShortDebugString();
  };
  EXPECT_EQ(crop(1000, 9), "crop { x: 494 width: 12 height: 9 }");
  EXPECT_EQ(crop(1, 1000), "crop { y: 499 width: 1 height: 1 }");
}

TEST(AugmentDrawTest, ACropReachesEveryPlaceInItsPadding) {
  const auto chains = ChainsOf("random_crop { width: 8 padding: 1 pad_if_needed: true }", 9, 4);
  EXPECT_EQ(chains[0][0].ShortDebugString(), "pad { left: 1 top: 3 right: 1 bottom: 3 }");
  EXPECT_EQ(ValuesIn(chains, [](auto& c) { return c[1].crop().x() + 10 * c[1].crop().y(); }),
            std::set<double>({0, 1, 2, 3, 10, 11, 12, 13, 20, 21, 22, 23}));
}

TEST(AugmentDrawTest, FlipsHaveTheirOwnChances) {
  int both = 0;
  for (const StepChain& chain : ChainsOf("random_flip { vertical: 0.2 }", 4, 4)) {
    both += chain[0].flip().horizontal() && chain[0].flip().vertical() ? 1 : 0;
  }
  EXPECT_NEAR(both, 200, 50);
}

TEST(AugmentDrawTest, AnAffineMapCoversItsRanges) {
  const auto chains = ChainsOf(
      "random_affine { degrees: 30 translate: [0.1, 0.5] scale: [1, 2] shear: [1, 2, 3, 4] }", 50,
      20);
  const auto of = [&](double (v1::Affine::*field)() const) {
    return ValuesIn(chains, [&](const StepChain& chain) { return (chain[0].affine().*field)(); });
  };
  ExpectToSpan(of(&v1::Affine::angle), -30, 30, 0.3);
  ExpectToSpan(of(&v1::Affine::translate_x), -5, 5, 0);
  EXPECT_EQ(of(&v1::Affine::translate_y).size(), 21U);
  ExpectToSpan(of(&v1::Affine::scale), 1, 2, 0.01);
  ExpectToSpan(of(&v1::Affine::shear_x), 1, 2, 0.01);
  ExpectToSpan(of(&v1::Affine::shear_y), 3, 4, 0.01);
}

TEST(AugmentDrawTest, APerspectiveMovesTheFarCornerInwardByWholePixels) {
  const auto x_of_corner = [](const StepChain& chain) {
    const auto row = [&m = chain[0].warp().matrix()](int i) {
      return m[i] * 38.5 + m[i + 1] * 18.5 + m[i + 2];
    };
    return std::round((row(0) / row(6) + 0.5) * 1e6) / 1e6;
  };
  EXPECT_EQ(ValuesIn(ChainsOf("random_perspective { distortion: 0.2 }", 40, 20), x_of_corner),
            std::set<double>({35, 36, 37, 38, 39}));
}

TEST(AugmentDrawTest, JitterComesInEveryOrder) {
  std::set<std::vector<int>> orders;
  std::set<double> factors;
  for (const StepChain& chain : ChainsOf(
           "color_jitter { brightness: 1.5 contrast: 0.1 saturation: [1, 2] hue: 0.1 }", 4, 4)) {
    std::vector<int> order;
    for (const v1::Step& step : chain) {
      order.push_back(step.op_case());
      if (step.has_brightness()) factors.insert(step.brightness().factor());
    }
    orders.insert(order);
  }
  EXPECT_EQ(orders.size(), 24U);
  ExpectToSpan(factors, 0, 2.5, 0.02);
  EXPECT_TRUE(ChainsOf("color_jitter { contrast: 0 hue: 0 }", 4, 4)[0].empty());
}

TEST(AugmentDrawTest, AnErasedBoxsRatioIsOfItsHeight) {
  const auto chains = ChainsOf("random_erasing { ratio: [2, 3] scale: [0.1, 0.2] }", 900, 900);
  const auto ratio = [](auto& c) { return 1.0 * c[0].erase().height() / c[0].erase().width(); };
  ExpectToSpan(ValuesIn(chains, ratio), 2, 3, 0.02);
}

TEST(AugmentDrawTest, RandAugmentHasTorchvisionsChanges) {
  std::set<std::string> changes;
  for (StepChain& chain : ChainsOf("rand_augment { count: 1 magnitude: 15 }", 331, 662)) {
    if (!chain.empty() && chain[0].has_affine()) chain[0].mutable_affine()->clear_sampling();
    changes.insert(chain.empty() ? "" : chain[0].ShortDebugString());
  }
  // Nine have a sign.
  EXPECT_EQ(changes.size(), 14U + 9);
  for (const char* change :
       {"", "affine { angle: -15 }", "affine { translate_x: 75 }", "affine { translate_y: -150 }",
        "contrast { factor: 0.55 }", "posterize { bits: 6 }", "solarize { threshold: 127.5 }"}) {
    EXPECT_TRUE(changes.contains(change)) << change;
  }
}

// An error that only some items meet would end a training run hours later.
TEST(AugmentDrawTest, WhateverIsDrawnForATinyImageCanBePlanned) {
  const std::vector<std::string> steps = {
      "random_perspective { distortion: 1 }",
      "random_erasing { stddev: 1 }",
      "rand_augment { count: 4 magnitude: 30 }",
      "trivial_augment {}",
      "color_jitter { contrast: 2 saturation: 2 hue: 0.5 }",
      "random_affine { degrees: 180 shear: [-89, 89, -89, 89] }",
      "random_resized_crop { width: 2 }",
      "random_crop { width: 3 pad_if_needed: true }"};
  const DeviceTraits traits = DefaultTraits();
  for (int64_t i = 0; i < 300; ++i) {
    const TensorDesc image{kU8, {1 + i % 5, 1 + i % 7, i % 2 == 0 ? 1 : 3}};
    const auto planned = *StartPlanning({steps, {Zeros(image)}});
    Planner planner(planned->planner->graph(),
                    {{.desc = image, .host = HostBytes::Adopt(ToBytes(Zeros(image)))}}, Limits(),
                    {.position = static_cast<uint64_t>(i)});
    EXPECT_EQ(planner.Next(traits).status(), OkStatus()) << i;
  }
}

using AugmentTest = OpTest;

TEST_F(AugmentTest, ARandomCropFlipAndNormalizeAreTheResizesLaunches) {
  Add({"random_resized_crop { width: 19 }", "random_flip { horizontal: 1 }",
       "normalize { mean: 3 }", "transpose { perm: [2, 0, 1] }"},
      {Random({kU8, {41, 57, 3}})});
  EXPECT_LE(Check().outcomes[0].launches, 2);
}

TEST(AugmentRefusalTest, NamesTheField) {
  std::vector<Refusal> refusals = {{{"rand_augment {}"}, {{kF32, {4, 5, 3}}}, "UINT8"},
                                   {{"trivial_augment {}"}, {{kU8, {4, 5, 2}}}, "channels"},
                                   {{"random_flip {}"}, {{kU8, {4}}}, "inputs"}};
  for (const auto& [step, field] : std::vector<std::pair<std::string, std::string>>{
           {"random_resized_crop {}", "width"},
           {"random_resized_crop { width: 2 height: -1 }", "height"},
           {"random_resized_crop { width: 2 scale: 1 }", "scale"},
           {"random_resized_crop { width: 2 scale: [1, 0.5] }", "scale"},
           {"random_resized_crop { width: 2 ratio: [0, 1] }", "ratio"},
           {"random_resized_crop { width: 2 filter: 99 }", "filter"},
           {"random_resize { width: 2 longest: 2 }", "longest"},
           {"random_resize { width: 2 ratio: [0, 1] }", "ratio"},
           {"random_crop { width: 6 }", "pad_if_needed"},
           {"random_crop { width: 2 padding: -1 }", "padding"},
           {"random_crop { width: 2 fill: [1, 2] }", "fill"},
           {"random_flip { horizontal: nan }", "horizontal"},
           {"random_flip { vertical: 2 }", "vertical"},
           {"random_affine { degrees: -1 }", "degrees"},
           {"random_affine { degrees: nan }", "degrees"},
           {"random_affine { translate: 1.5 }", "translate"},
           {"random_affine { shear: [1, 2, 3] }", "shear"},
           {"random_affine { shear: 90 }", "shear"},
           {"random_perspective { distortion: 1.1 }", "distortion"},
           {"color_jitter { contrast: [-1, 1] }", "contrast"},
           {"color_jitter { hue: 0.6 }", "hue"},
           {"random_erasing { scale: [0.5, 2] }", "scale"},
           {"rand_augment { count: 17 }", "count"},
           {"rand_augment { magnitude: 31 }", "magnitude"},
           {"rand_augment { fill: [1, 2] }", "fill"},
           {"trivial_augment { bins: 1 }", "bins"}}) {
    refusals.push_back({{step}, {{kU8, {4, 5, 3}}}, field});
  }
  ExpectRefused(refusals);
}

}  // namespace
}  // namespace pixmill::test
