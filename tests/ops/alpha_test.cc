// The field premultiply_alpha. tests/python/test_pillow_geometry.py compares it with Pillow.
#include <cmath>

#include "tests/support/op_registry.h"
#include "tests/support/op_tester.h"

namespace pixmill::test {
namespace {

using AlphaTest = OpTest;

TEST_F(AlphaTest, TakesEveryPairOfLevelsThereAndBackAsPillowDoes) {
  const TensorDesc desc{kU8, {256, 256, 2}};
  Add({"warp { matrix: [1, 0, 0, 0, 1, 0] premultiply_alpha: true }"},
      {Generate(desc, [](const Shape& index) { return index[index[2]]; })},
      Generate(desc, [](const Shape& index) {
        const int64_t alpha = index[1];
        if (index[2] == 1 || alpha == 0) return alpha;
        return (2 * index[0] * alpha + 255) / 510 * 255 / alpha;
      }));
  Check();
}

TEST_F(AlphaTest, KeepsAHiddenColourOutOfEachOperatorsBlend) {
  const Array pair = ArrayOf({kF32, {1, 2, 4}}, {0.5, 0.25, 0, 1, 1, 1, 1, 0});
  Array blend = ArrayOf({kF32, {1, 1, 4}}, {0.5, 0.25, 0, 0.5});
  blend.tolerance = 1e-6;
  const auto weighing = [](const char* step) { return StrCat(step, " premultiply_alpha: true }"); };
  Add({weighing("resize { filter: LINEAR width: 1")}, {pair}, blend);
  Add({weighing("warp { matrix: [1, 0, -0.5, 0, 1, 0] width: 1")}, {pair}, blend);
  Add({weighing("remap {")}, {pair, ArrayOf({kF32, {1, 1, 2}}, {0.5, 0})}, blend);
  Add({weighing("affine { translate_x: 0.5 sampling { border_value: [1, 1, 1, 0] }"),
       "crop { width: 1 height: 1 }"},
      {pair}, blend);
  Add({weighing("crop_resize { width: 1"), "reshape { shape: [1, 1, 4] }"},
      {pair, ArrayOf({kF32, {1, 4}}, {0, 0, 2, 1})}, blend);
  Add({weighing("resize { filter: LINEAR width: 1")},
      {ArrayOf({kU16, {1, 2, 2}}, {900, 65535, 7, 3})}, ArrayOf({kU16, {1, 1, 2}}, {900, 32769}));
  Check();
}

TEST_F(AlphaTest, LeavesCopiedPixelsFillsAndOtherImagesAlone) {
  const Array image = Random({kU8, {6, 8, 4}});
  for (const auto& [fields, input] :
       {std::pair{"filter: NEAREST width: 5", image},
        {"filter: CUBIC_ANTIALIAS width: 8", image},
        {"filter: CUBIC_ANTIALIAS width: 5", Random({kU8, {6, 8, 3}})}}) {
    Add({StrCat("resize { premultiply_alpha: true ", fields, " }")}, {input},
        Reference({{StrCat("resize { ", fields, " }")}, {input}}).value());
  }
  Add({"resize { filter: LINEAR_ANTIALIAS width: 1 height: 2 fit: CONTAIN fill: [10, 20, 30, 3] "
       "premultiply_alpha: true }"},
      {Generate({kU8, {2, 2, 4}}, [](const Shape& index) { return index[2] == 3 ? 255 : 99; })},
      ArrayOf({kU8, {2, 1, 4}}, {99, 99, 99, 255, 10, 20, 30, 3}));
  Check();
}

TEST(AlphaRefusalTest, NamesTheField) {
  const std::string resize = "resize { filter: LINEAR width: 3 premultiply_alpha: true }";
  ExpectRefused({
      {{resize}, {{kI8, {4, 5, 4}}}, "premultiply_alpha"},
      {{resize}, {{kU8, {4, 5, 2}, Quantization{2, 1}}}, "premultiply_alpha"},
      {{"affine { premultiply_alpha: true }"}, {{kI32, {4, 5, 4}}}, "premultiply_alpha"},
  });
}

}  // namespace
}  // namespace pixmill::test
