#include "tests/support/op_registry.h"
#include "tests/support/op_request.h"

namespace pixmill::test {
namespace {

// A reference sees no earlier steps, so it is for an image that has taken none.
Array FollowReference(const v1::Step& /*step*/, const Inputs& inputs) { return inputs[0]; }

std::string DrawFollow(StepDraw& draw) {
  draw.AddInput(Zeros(draw.input()));
  return "fill: 255";
}

// The mask "b" follows what `steps` do to "a". It must give what `alike` gives for the mask.
Case Following(std::vector<std::string> steps, const Array& image, const Array& mask,
               const std::vector<std::string>& alike, const char* fields = "fill: 255") {
  steps.front() += " inputs: 'a'";
  steps.back() += " name: 'image'";
  steps.push_back(StrCat("inputs: ['b', 'image'] follow { ", fields, " }"));
  return {steps, {image, mask}, Reference({alike, {mask}}).value()};
}

std::vector<Case> FollowExamples() {
  return {Following({"flip { vertical: true }", "resize { filter: LINEAR width: 9 }"},
                    Arbitrary({kU8, {11, 37, 3}}), Arbitrary({kU8, {11, 37}}),
                    {"flip { vertical: true }", "resize { filter: NEAREST width: 9 }"})};
}

const Registration kFollow("follow", {.reference = FollowReference,
                                      .draw = DrawFollow,
                                      .examples = FollowExamples});

using FollowTest = OpTest;

TEST_F(FollowTest, TakesTheGeometricStepsAlone) {
  const Array image = Random({kU8, {21, 29, 3}});
  const Array mask = Random({kU8, {21, 29}});
  Add(Following(
      {"gamma { gamma: 2 }", "resize { filter: CUBIC width: 40 height: 40 fit: CONTAIN }",
       "gaussian_blur { sigma: 1 }", "crop { x: -2 y: 3 width: 30 height: 9 fill: 1 }",
       "normalize {}", "transpose { perm: [2, 0, 1] }", "layout: CHW flip { horizontal: true }"},
      image, mask,
      {"resize { filter: NEAREST width: 40 height: 40 fit: CONTAIN fill: 255 }",
       "crop { x: -2 y: 3 width: 30 height: 9 fill: 255 }", "flip { horizontal: true }"}));
  Add(Following(
      {"pad { left: 3 border: REFLECT }", "erase { width: 9 height: 9 }", "pad { top: 2 }"}, image,
      mask, {"pad { left: 3 border: REFLECT }", "pad { top: 2 fill: 255 }"}));
  for (const char* slice :
       {"slice { start: -3 stride: -1 }", "slice { axis: 1 start: 2 stride: 3 }"}) {
    Add(Following({slice}, image, mask, {slice}));
  }
  Add(Following({"transpose { perm: [2, 1, 0] }"}, image, mask, {"transpose {}"}));
  Add(Following({"resize { filter: NEAREST_TORCH shorter_side: 8 }"}, image, mask,
                {"resize { filter: NEAREST_TORCH shorter_side: 8 }"}));
  Add(Following({"resize { filter: AREA width: 8 }"}, image, mask,
                {"resize { filter: NEAREST_OPENCV width: 8 }"}, "filter: NEAREST_OPENCV"));
  Add(Following({"affine { angle: 20 sampling { border_value: [1, 2, 3] } }"}, image, mask,
                {"affine { angle: 20 sampling { interpolation: NEAREST border_value: 255 } }"}));
  const std::string warp = "warp { matrix: [1, 0.3, 4.1, 0, 0.9, 2.2] width: 33 sampling { ";
  Add(Following({warp + "border: REFLECT } }"}, image, mask,
                {warp + "border: REFLECT interpolation: NEAREST } }"}));
  Add(Following({warp + "} }"}, image, mask, {warp + "} }"}, "filter: LINEAR"));
  Check();
}

TEST_F(FollowTest, TakesTheMiddlePixelOfAStridedConvolution) {
  const Array mask = Random({kU8, {9, 11}});
  Add({{"inputs: ['a', 'c'] name: 'image' conv2d { strides: [2, 3] pads: [1, 0, 1, 0] }",
        "inputs: ['b', 'image'] follow {}"},
       {Zeros({kF32, {1, 1, 9, 11}}), mask, Zeros({kF32, {1, 1, 3, 3}})},
       Generate({kU8, {5, 3}}, [&](const Shape& index) {
         return mask.At({2 * index[0], 3 * index[1] + 1});
       })});
  Check();
}

TEST(FollowPlanTest, TheImageIsNotComputedForIt) {
  const Case following = FollowExamples().front();
  EXPECT_EQ(PlanOf(following).value().launches.size(), 1U);
}

TEST(FollowRefusalTest, SaysWhy) {
  const TensorDesc image{kU8, {4, 5, 3}};
  const TensorDesc mask{kU8, {4, 5}};
  const std::string follow = "inputs: ['b', 'image'] follow {}";
  ExpectRefused({
      {{"follow {}"}, {{kU8, {5, 4}}, image}, "the mask is 4x5, but the image started as 5x4"},
      {{"follow { fill: [1, 2] }"}, {mask, image}, "fill"},
      {{"follow {}"}, {{kU8, {20}}, image}, "inputs"},
      {{"follow {}"}, {mask, {kU8, {20}}}, "is not an image"},
      {{"name: 'image' inputs: ['a', 'a'] concat {}", follow}, {image, mask}, "side by side", 1},
  });
}

TEST(FollowRefusalTest, AMaskThatFollowsItselfMeetsALimit) {
  Case doubling{{"name: 's0' flip { vertical: true }"}, {Zeros({kU8, {4, 5}})}};
  for (int i = 0; i < 40; ++i) {
    doubling.steps.push_back(
        StrCat("name: 's", i + 1, "' inputs: ['s", i, "', 's", i, "'] follow {}"));
  }
  ExpectRefused(doubling, "max-steps", 13, Reason::kOverLimit);
}

}  // namespace
}  // namespace pixmill::test
