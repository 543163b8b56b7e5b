#include "tests/support/op_registry.h"
#include "tests/support/reference_stencil.h"

namespace pixmill::test {
namespace {

Array MedianBlurReference(const v1::Step& step, const Inputs& inputs) {
  const int size = step.median_blur().size();
  Array output =
      FoldedWindows(inputs[0], size, size, v1::Sampling::REPLICATE, [](std::vector<double>& taps) {
        const size_t middle = taps.size() / 2;
        std::erase_if(taps, [](double tap) { return std::isnan(tap); });
        std::ranges::sort(taps);
        return middle < taps.size() ? taps[middle] : kNan;
      });
  return output.desc.dtype == kI32 ? Inexact(std::move(output), inputs[0]) : output;
}

std::string DrawMedianBlur(StepDraw& draw) { return StrCat("size: ", draw.OneOf({3, 5, 7}, 1)); }

std::vector<Case> MedianBlurExamples() {
  return {{{"median_blur { size: 3 }"}, {Arbitrary({kU8, {5, 21, 3}})}},
          {{"median_blur { size: 5 }"}, {Arbitrary({kF32, {3, 9}})}},
          {{"median_blur { size: 7 }"}, {Arbitrary({kU8, {2, 3}})}}};
}

std::vector<Case> TypicalMedianBlurs() {
  return OnPhotos({{"median_blur { size: 3 }"}, {"median_blur { size: 5 }"}});
}

std::vector<Sketch> ExtremeMedianBlurs() {
  return {{{"median_blur { size: 255 }"}, {{kU8, {10'000, 10'000, 3}}}}};
}

const Registration kMedianBlur("median_blur", {.reference = MedianBlurReference,
                                               .draw = DrawMedianBlur,
                                               .examples = MedianBlurExamples,
                                               .typical = TypicalMedianBlurs,
                                               .extremes = ExtremeMedianBlurs});

std::string MedianStep(int size) { return StrCat("median_blur { size: ", size, " }"); }

using MedianBlurTest = OpTest;

TEST_F(MedianBlurTest, PicksTheMiddleOfEachWindow) {
  for (const PixelFormat& format : Formats({{kU8, 3}})) {
    for (const int size : {1, 3, 5, 7}) {
      Add({MedianStep(size)}, {Random({format.dtype, {size < 7 ? 35 : 17, 67, format.channels}})});
      Add({MedianStep(size)}, {Random({format.dtype, {2, 1, 2, format.channels}})});
      // Ties, and windows that are nearly half of each level, are what a faulty network gets wrong.
      Add({MedianStep(size)}, {Random({format.dtype, {6, 80, format.channels}}, 0, 1)});
    }
  }
  Add({"flip { horizontal: true }", MedianStep(3), "crop { x: 1 y: 1 width: 33 height: 3 }"},
      {Random({kU8, {2, 5, 37, 3}})});
  Check();
}

TEST_F(MedianBlurTest, RanksANanAboveAllNumbers) {
  Array image = Random({kF32, {67, 12}});
  for (size_t i = 0; i < image.values.size(); ++i) {
    if (image.values[i] > 10) image.values[i] = i % 2 == 0 ? kNan : -kNan;
    if (std::abs(image.values[i]) < 5) image.values[i] = i % 2 == 0 ? kInfinity : -kInfinity;
  }
  for (const int size : {3, 7}) Add({MedianStep(size)}, {image});
  Check();
}

TEST(MedianBlurRefusalTest, NamesTheField) {
  const TensorDesc image{kU8, {4, 5, 3}};
  ExpectRefused({
      {{"median_blur {}"}, {image}, "size"},
      {{MedianStep(4)}, {image}, "size"},
      {{MedianStep(-3)}, {image}, "size"},
      {{MedianStep(257)}, {image}, "size", 0, Reason::kOverLimit},
      {{MedianStep(3)}, {{kU8, {4}}}, "inputs"},
  });
}

}  // namespace
}  // namespace pixmill::test
