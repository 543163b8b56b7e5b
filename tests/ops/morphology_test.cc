// erode, dilate, open and close.
#include "tests/support/op_registry.h"
#include "tests/support/reference_stencil.h"

namespace pixmill::test {
namespace {

bool IsInShape(const v1::Morphology& fields, int64_t dx, int64_t dy, int height) {
  if (fields.shape() == v1::Morphology::CROSS) return dx == 0 || dy == 0;
  if (fields.shape() != v1::Morphology::ELLIPSE) return true;
  const int across = fields.size() / 2;
  const int down = height / 2;
  const double share = down == 0 ? 0 : std::sqrt(1 - std::pow(static_cast<double>(dy) / down, 2));
  return std::abs(dx) <= Round(across * share);
}

// Leaves out what is outside the image.
Array Morphed(const v1::Morphology& fields, bool highest, const Array& input) {
  const int width = fields.size();
  const int height = fields.height() != 0 ? fields.height() : width;
  Array image = AsImages(input);
  const auto extreme = [&](const Shape& at) {
    double found = image.At(at);
    for (int i = 0; i < width * height; ++i) {
      const int64_t x = at[2] + i % width - width / 2;
      const int64_t y = at[1] + i / width - height / 2;
      if (x < 0 || y < 0 || x >= Width(image) || y >= Height(image)) continue;
      if (!IsInShape(fields, x - at[2], y - at[1], height)) continue;
      const double tap = image.At({at[0], y, x, at[3]});
      if (std::isnan(tap) || (highest ? tap > found : tap < found)) found = tap;
    }
    return found;
  };
  for (int round = 0; round < std::max(fields.iterations(), 1); ++round) {
    image = Generate(image.desc, extreme);
  }
  return WithRank(std::move(image), input.desc.rank());
}

Array MorphologyReference(const v1::Step& step, const Inputs& inputs) {
  const Array& image = inputs[0];
  Array output;
  if (step.has_erode()) output = Morphed(step.erode(), false, image);
  if (step.has_dilate()) output = Morphed(step.dilate(), true, image);
  if (step.has_open()) output = Morphed(step.open(), true, Morphed(step.open(), false, image));
  if (step.has_close()) output = Morphed(step.close(), false, Morphed(step.close(), true, image));
  return image.desc.dtype == kI32 ? Inexact(std::move(output), image) : output;
}

std::string DrawMorphology(StepDraw& draw) {
  const int size = 1 + draw.Below(5);
  return StrCat("size: ", size, " shape: ", draw.OneOf({"RECTANGLE", "ELLIPSE", "CROSS"}, 1));
}

std::vector<Case> OnSpeckles(const char* step) { return {{{step}, {Arbitrary({kU8, {5, 9}})}}}; }

RegisteredOp MorphologyWith(std::vector<Case> (*examples)()) {
  return {.reference = MorphologyReference, .draw = DrawMorphology, .examples = examples};
}

const Registration kErode("erode", MorphologyWith([] { return OnSpeckles("erode { size: 3 }"); }));
const Registration kDilate("dilate", MorphologyWith([] {
                             return OnSpeckles("dilate { size: 3 shape: CROSS }");
                           }));
const Registration kOpen("open", MorphologyWith([] { return OnSpeckles("open { size: 3 }"); }));
const Registration kClose("close", MorphologyWith([] { return OnSpeckles("close { size: 2 }"); }));

using MorphologyTest = OpTest;

TEST_F(MorphologyTest, FindsTheExtremesOfEachShape) {
  for (const PixelFormat& format : Formats({{kU8, 3}})) {
    Add({"dilate { size: 5 }"}, {Random({format.dtype, {33, 65, format.channels}})});
    for (const char* op : {"erode", "dilate", "open", "close"}) {
      for (const char* fields :
           {"size: 3 iterations: 2", "size: 4 height: 2 iterations: 2", "size: 4 shape: CROSS",
            "size: 6 height: 5 shape: ELLIPSE", "size: 3 shape: ELLIPSE iterations: 2"}) {
        Add({StrCat(op, " { ", fields, " }")}, {Random({format.dtype, {7, 11, format.channels}})});
      }
    }
  }
  Check();
}

TEST_F(MorphologyTest, AWindowCostsNoMoreThanTheImageAllows) {
  const Array image = ArrayOf({kU8, {2, 1, 3}}, {1, 9, 3, 4, 2, 6});
  Add({"dilate { size: 8191 iterations: 100 }"}, {image}, ArrayOf(image.desc, {4, 9, 6, 4, 9, 6}));
  Add({"dilate { size: 70 height: 2 }"}, {Random({kU8, {3, 90, 3}})});
  const Report report = Check();
  EXPECT_EQ(report.outcomes[0].KernelNames(), "stencil_separable");
  EXPECT_EQ(report.outcomes[1].KernelNames(), "stencil stencil");
}

TEST_F(MorphologyTest, KeepsANan) {
  Array image = Random({kF16, {9, 12, 2}});
  image.values[13] = kNan;
  image.values[80] = -kInfinity;
  Add({"close { size: 3 }"}, {image});
  Check();
}

TEST(MorphologyRefusalTest, NamesTheField) {
  const TensorDesc image{kU8, {4, 5, 3}};
  ExpectRefused({
      {{"erode {}"}, {image}, "size"},
      {{"dilate { size: 3 height: -1 }"}, {image}, "height"},
      {{"open { size: 3 shape: 9 }"}, {image}, "shape"},
      {{"close { size: 3 iterations: -1 }"}, {image}, "iterations"},
      {{"close { size: 3 iterations: 101 }"}, {image}, "iterations", 0, Reason::kOverLimit},
      {{"erode { size: 257 shape: ELLIPSE }"}, {image}, "size", 0, Reason::kOverLimit},
      {{"erode { size: 3 }"}, {{kU8, {4}}}, "inputs"},
  });
}

}  // namespace
}  // namespace pixmill::test
