#include "tests/support/op_registry.h"
#include "tests/support/reference_image.h"

namespace pixmill::test {
namespace {

Array PadReference(const v1::Step& step, const Inputs& inputs) {
  const v1::Pad& pad = step.pad();
  const Array image = AsImages(inputs[0]);
  const TensorDesc padded = Sized(image, pad.left() + Width(image) + pad.right(),
                                  pad.top() + Height(image) + pad.bottom());
  const auto pixel = [&](Shape index) {
    index[1] = Bordered(index[1] - pad.top(), Height(image), pad.border());
    index[2] = Bordered(index[2] - pad.left(), Width(image), pad.border());
    return index[1] < 0 || index[2] < 0 ? FillOf(pad.fill(), image, index[3]) : image.At(index);
  };
  return WithRank(Generate(padded, pixel), inputs[0].desc.rank());
}

constexpr const char* kPadBorders[] = {"CONSTANT", "REPLICATE", "REFLECT", "REFLECT_101",
                                       "PERIODIC"};

std::string DrawPad(StepDraw& draw) {
  std::string fields = StrCat("fill: 9 border: ", kPadBorders[draw.Below(5)]);
  for (const char* side : {" left: ", " top: ", " right: ", " bottom: "}) {
    absl::StrAppend(&fields, side, draw.Below(12));
  }
  return fields;
}

std::vector<Case> PadExamples() {
  return {
      {{"pad { left: 13 top: 1 right: 2 bottom: 2 fill: [1, 2, 3] }"},
       {Arbitrary({kU8, {3, 21, 3}})}},
      {{"pad { left: 3 top: 9 right: 40 border: REFLECT }", "flip { horizontal: true }"},
       {Arbitrary({kU8, {4, 25, 3}})}},
  };
}

const Registration kPad("pad", {.reference = PadReference,
                                .only_moves = true,
                                .draw = DrawPad,
                                .examples = PadExamples});

using PadTest = OpTest;

TEST_F(PadTest, MakesEveryBorderAroundAnyPixelsInOneLaunch) {
  const PixelFormat formats[] = {{kU8, 1},  {kU8, 3},  {kU8, 19},  {kF16, 2}, {kF32, 3},
                                 {kI32, 4}, {kI64, 1}, {kBool, 1}, {kF64, 3}};
  for (const auto& [dtype, channels] : formats) {
    for (const char* border : kPadBorders) {
      const std::string rest = StrCat(" fill: 1 border: ", border, " }");
      Add({"pad { left: 17 top: 2 right: 1 bottom: 3" + rest},
          {Random({dtype, {2, 5, 37, channels}})});
      Add({"pad { left: 9 top: 11 right: 23 bottom: 7" + rest},
          {WithGaps(Random({dtype, {3, 2, channels}}), 0, 3)});
      Add({"pad { right: 2 top: 2" + rest}, {Random({dtype, {1, 1, channels}})});
    }
  }
  Add({"pad { left: 70 bottom: 50 fill: [1, 2.5, 300] }"}, {Random({kU8, {90, 131, 3}})});
  Add({"pad { left: 1 }"}, {Random({kI8, {4, 5}, Quantization{0.5F, -7}})});
  Add({"pad { left: 1 }"}, {Zeros({kU8, {0, 4, 5, 3}})});
  EXPECT_GE(Check().largest_batch, 90);
}

TEST_F(PadTest, ReadsAndStoresWithAnyStrides) {
  for (const auto& [dtype, channels] : Formats({{kU8, 3}, {kI32, 5}})) {
    for (const char* border : kPadBorders) {
      const std::string pad =
          StrCat("pad { left: 70 top: 2 right: 1 bottom: 19 fill: 7 border: ", border, " }");
      Add({pad, "flip { horizontal: true }"}, {Random({dtype, {2, 5, 9, channels}})});
      Add({pad, "flip { vertical: true }"}, {Random({dtype, {5, 9, channels}})});
      Add({"transpose {}", pad}, {Random({dtype, {7, 3, channels}})});
    }
  }
  Check();
}

TEST_F(PadTest, ComputesOnlyACropsWindowInOneLaunch) {
  ExpectFused(
      {.steps = {"name: 'padded' pad { left: 4 top: 4 right: 4 bottom: 4 border: REFLECT_101 }",
                 "crop { x: 1 y: 7 width: 32 height: 32 }", "flip { horizontal: true }",
                 "normalize { mean: [1, 2, 3] stddev: [4, 5, 6] }",
                 "transpose { perm: [2, 0, 1] }"},
       .inputs = {Random({kU8, {32, 32, 3}})},
       .kept = {"padded"}},
      "pad");
  Add({"pad { left: 4000 top: 4000 border: PERIODIC }",
       "crop { x: 9 y: 3990 width: 40 height: 9 }"},
      {ArrayOf({kU8, {1, 1}}, {5})}, ArrayOf({kU8, {9, 40}}, std::vector<double>(360, 5)));
  EXPECT_LT(Check().outcomes[0].device_bytes, 100'000);
}

TEST(PadRefusalTest, NamesTheField) {
  const TensorDesc image{kU8, {4, 5, 3}};
  ExpectRefused({
      {{"pad { left: -1 }"}, {image}, "left must be at least 0"},
      {{"pad { bottom: -1 }"}, {image}, "bottom must be at least 0"},
      {{"pad { border: 9 }"}, {image}, "border"},
      {{"pad { fill: [1, 2] }"}, {image}, "fill"},
      {{"pad { top: 1 }"}, {{kU8, {4}}}, "an image's shape"},
      {{"pad { left: 2147483647 right: 2147483647 }"}, {image}, "width", 0, Reason::kOverLimit},
      {{"pad { left: 1000000 top: 1000000 }"}, {image}, "max-tensor-bytes", 0, Reason::kOverLimit},
  });
}

}  // namespace
}  // namespace pixmill::test
