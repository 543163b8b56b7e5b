// gaussian_blur, box_blur and unsharp_mask, and with them the separable stencil.
#include <cmath>

#include "tests/support/op_registry.h"
#include "tests/support/reference_stencil.h"

namespace pixmill::test {
namespace {

// Exact for plain UINT8, and otherwise unrounded.
template <typename Blur>
Array GaussianOf(const Blur& blur, const Array& input) {
  const bool bytes = input.desc.dtype == kU8;
  const int size = static_cast<int>(
      blur.size() != 0 ? blur.size() : Round(blur.sigma() * (bytes ? 6 : 8) + 1) | 1);
  std::vector<double> weights = BellWeights(blur.sigma(), size);
  if (!bytes || input.desc.quantization) return Blurred(input, weights, weights, blur.border());

  // In 256ths, such that each sum from an end is as near as it can be.
  double exact = 0;
  double given = 0;
  for (int i = 0; i < size / 2; ++i) {
    exact += weights[i];
    weights[i] = weights[size - 1 - i] = std::nearbyint((exact - given) * 256) / 256;
    given += weights[i];
  }
  weights[size / 2] = 1 - 2 * given;
  Array output = Blurred(input, weights, weights, blur.border());
  for (double& value : output.values) value = std::floor(value + 0.5);
  return output;
}

Array GaussianBlurReference(const v1::Step& step, const Inputs& inputs) {
  if (const v1::GaussianBlur& blur = step.gaussian_blur(); blur.exact_weights()) {
    return Inexact(Blurred(inputs[0], BellWeights(blur.sigma(), blur.size()),
                           BellWeights(blur.sigma(), blur.height()), blur.border()),
                   inputs[0]);
  }
  Array output = GaussianOf(step.gaussian_blur(), inputs[0]);
  const bool exact = output.desc.dtype == kU8 && !output.desc.quantization;
  return exact ? output : Inexact(std::move(output), inputs[0]);
}

Array BoxBlurReference(const v1::Step& step, const Inputs& inputs) {
  const v1::BoxBlur& blur = step.box_blur();
  return Inexact(
      Blurred(inputs[0], EvenWeights(blur.size()),
              EvenWeights(blur.height() != 0 ? blur.height() : blur.size()), blur.border()),
      inputs[0]);
}

Array UnsharpMaskReference(const v1::Step& step, const Inputs& inputs) {
  const v1::UnsharpMask& mask = step.unsharp_mask();
  const DataType dtype = inputs[0].desc.dtype;
  const double amount = mask.has_amount() ? mask.amount() : 1;
  const double threshold = mask.threshold() / QuantizationOf(inputs[0]).scale;
  Array output = GaussianOf(mask, inputs[0]);
  const double doubt = IsFloat(dtype) ? Inexact(output, inputs[0]).tolerance : 0;
  for (size_t i = 0; i < output.values.size(); ++i) {
    const double pixel = inputs[0].values[i];
    const double excess = pixel - Stored(dtype, output.values[i]);
    const bool unsure = RoundsEitherWay(dtype, output.values[i]) ||
                        (threshold > 0 && std::abs(std::abs(excess) - threshold) < doubt);
    output.values[i] = std::abs(excess) < threshold ? pixel : pixel + amount * excess;
    if (unsure) output.values[i] = kAnyValue;
  }
  output = Inexact(std::move(output), inputs[0]);
  if (IsFloat(dtype)) output.tolerance *= 1 + std::abs(amount);
  return output;
}

std::string DrawGaussianBlur(StepDraw& draw) { return StrCat("sigma: ", draw.Number(0.3, 2)); }
std::string DrawBoxBlur(StepDraw& draw) { return StrCat("size: ", 1 + draw.Below(6)); }
std::string DrawUnsharpMask(StepDraw& draw) { return DrawGaussianBlur(draw) + " threshold: 3"; }

std::vector<Case> GaussianBlurExamples() {
  return {{{"gaussian_blur { sigma: 1.8 }"}, {Arbitrary({kU8, {18, 23, 3}})}},
          {{"gaussian_blur { sigma: 4 }"}, {Arbitrary({kF32, {5, 9}})}}};
}

std::vector<Case> BoxBlurExamples() {
  return {{{"box_blur { size: 4 height: 3 }"}, {Arbitrary({kU8, {5, 80}})}}};
}

std::vector<Case> UnsharpMaskExamples() {
  return {{{"unsharp_mask { sigma: 1 threshold: 9 }"}, {Arbitrary({kU8, {7, 19, 3}})}}};
}

std::vector<Case> TypicalGaussianBlurs() { return OnPhotos({{"gaussian_blur { sigma: 2 }"}}); }

std::vector<Sketch> ExtremeGaussianBlurs() {
  return {{{"gaussian_blur { sigma: 1000 }"}, {{kU8, {100'000, 100'000, 3}}}}};
}

const Registration kGaussianBlur("gaussian_blur", {.reference = GaussianBlurReference,
                                                   .draw = DrawGaussianBlur,
                                                   .examples = GaussianBlurExamples,
                                                   .typical = TypicalGaussianBlurs,
                                                   .extremes = ExtremeGaussianBlurs});
const Registration kBoxBlur("box_blur", {.reference = BoxBlurReference,
                                         .draw = DrawBoxBlur,
                                         .examples = BoxBlurExamples});
const Registration kUnsharpMask("unsharp_mask", {.reference = UnsharpMaskReference,
                                                 .draw = DrawUnsharpMask,
                                                 .examples = UnsharpMaskExamples});

using GaussianBlurTest = OpTest;

TEST_F(GaussianBlurTest, UnlikeSigmasSizesAndBordersShareALaunch) {
  for (const PixelFormat& format : Formats({{kU8, 3}, {kF32, 1}})) {
    for (const char* border : kEveryBorder) {
      for (const char* shape : {"sigma: 0.01", "sigma: 1.3", "size: 7", "sigma: 5 size: 25"}) {
        const std::string step = StrCat("gaussian_blur { ", shape, " border: ", border, " }");
        Add({step}, {Random({format.dtype, {19, 67, format.channels}})});
        Add({step}, {Random({format.dtype, {1, 3, format.channels}})});
      }
    }
  }
  const Report report = Check();
  EXPECT_GE(report.largest_batch, 30);  // The 25 taps take a larger form of the kernel.
  EXPECT_EQ(report.outcomes[0].KernelNames(), "stencil_separable");
}

TEST_F(GaussianBlurTest, TakesExactWeightsAndAnotherHeight) {
  const Array image = Random({kU8, {23, 41, 3}});
  for (const char* sides : {"size: 5 height: 9", "size: 23 height: 23", "size: 3 height: 1"}) {
    Add({StrCat("gaussian_blur { sigma: 1.7 exact_weights: true ", sides, " }")}, {image});
  }
  Check();
  ExpectRefused({{{"gaussian_blur { sigma: 1 height: 4 }"}, {image.desc}, "height"}});
}

TEST_F(GaussianBlurTest, TakesAnyWidthAlignmentAndWindow) {
  const std::string blur = "gaussian_blur { size: 11 }";
  for (const int64_t width : {1, 2, 5, 6, 16, 63, 64, 65, 69, 144}) {
    Add({blur}, {Random({kU8, {width == 64 ? 70 : 3, width, 3}})});
  }
  const Array images = Random({kU8, {2, 9, 96, 3}});
  for (const int x : {1, 5, 6, 16}) {
    const std::string crop = StrCat("crop { x: ", x, " y: 1 width: 75 height: 7 }");
    Add({crop, blur}, {images});
    Add({blur, crop}, {images});
  }
  Add({"flip { vertical: true }", blur, "flip { vertical: true }"}, {images});
  Add({"flip { horizontal: true }", blur}, {images});
  Add({blur}, {Zeros({kU8, {0, 4, 4, 3}})});
  Check();
}

TEST_F(GaussianBlurTest, EveryFormGivesTheSameBytes) {
  for (const Tuning& tuning : std::vector<Tuning>{
           {{"separable.group", 256}, {"separable.span", 4}, {"separable.taps", 9}},
           {{"separable.boxed", 0}, {"separable.band", 8}, {"stencil.tile_bytes", 16384}}}) {
    Add({"gaussian_blur { size: 9 border: CONSTANT }"}, {Random({kU8, {67, 70, 3}})});
    Check({.tuning = tuning});
  }
}

TEST_F(GaussianBlurTest, NormalizesToPlanesAsItStores) {
  ExpectFused({.steps = {"name: 'blurred' gaussian_blur { sigma: 2 size: 23 }",
                         "normalize { scale: 0.004 mean: [0.4, 0.5, 0.6] stddev: [2, 3, 4] }",
                         "transpose { perm: [2, 0, 1] }"},
               .inputs = {Random({kU8, {35, 70, 3}})},
               .kept = {"blurred"}},
              "stencil_separable");
}

TEST_F(GaussianBlurTest, TakesTwoLaunchesOnlyForAVeryLargeKernel) {
  const Array image = Random({kU8, {9, 37, 3}});
  Add({"gaussian_blur { sigma: 20 size: 65 }"}, {image});
  Add({"gaussian_blur { sigma: 20 size: 67 border: CONSTANT }"}, {image});
  const Report report = Check();
  EXPECT_EQ(report.outcomes[0].KernelNames(), "stencil_separable");
  EXPECT_EQ(report.outcomes[1].KernelNames(), "stencil stencil");
}

using BoxBlurTest = OpTest;

TEST_F(BoxBlurTest, AveragesOddAndEvenWindowsOfRealValues) {
  for (const PixelFormat& format : Formats({{kU8, 1}, {kU8, 4}})) {
    for (int size = 1; size <= 25; size += size < 14 ? 1 : 11) {
      Add({StrCat("box_blur { size: ", size, " height: ", 26 - size, " }")},
          {Random({format.dtype, {format.channels == 1 ? 35 : 3, 21, format.channels}})});
    }
  }
  Add({"box_blur { size: 3 border: CONSTANT }"}, {Random({kU8, {9, 37}, Quantization{0.5F, 100}})});
  Check();
}

TEST_F(BoxBlurTest, KeepsAnInfinityWithinItsWindows) {
  Array image = Zeros({kF32, {1, 6}});
  image.values[1] = kInfinity;
  Add({"box_blur { size: 2 height: 1 border: REPLICATE }"}, {image},
      ArrayOf(image.desc, {0, kInfinity, kInfinity, 0, 0, 0}));
  Check();
}

using UnsharpMaskTest = OpTest;

TEST_F(UnsharpMaskTest, SharpensWhatStandsOutEnough) {
  for (const PixelFormat& format : Formats({{kU8, 3}, {kF32, 2}})) {
    for (const char* fields : {"sigma: 1", "sigma: 2 amount: 0.3 threshold: 40 border: CONSTANT"}) {
      Add({StrCat("unsharp_mask { ", fields, " }")},
          {Random({format.dtype, {2, 19, 67, format.channels}})});
    }
  }
  Add({"unsharp_mask { sigma: 20 }", "crop { x: 3 y: 2 width: 20 height: 3 }"},
      {Random({kU8, {2, 6, 37, 3}})});
  Check();
}

TEST(BlurRefusalTest, NamesTheField) {
  const TensorDesc image{kU8, {4, 5, 3}};
  ExpectRefused({
      {{"gaussian_blur {}"}, {image}, "sigma"},
      {{"gaussian_blur { sigma: -1 }"}, {image}, "sigma"},
      {{"gaussian_blur { sigma: nan size: 3 }"}, {image}, "sigma"},
      {{"gaussian_blur { sigma: 1 size: 4 }"}, {image}, "size"},
      {{"gaussian_blur { sigma: 1 size: -1 }"}, {image}, "size"},
      {{"gaussian_blur { sigma: 1 border: 9 }"}, {image}, "border"},
      {{"gaussian_blur { sigma: 1e300 }"}, {image}, "sigma", 0, Reason::kOverLimit},
      {{"gaussian_blur { sigma: 1 size: 8193 }"}, {image}, "size", 0, Reason::kOverLimit},
      {{"gaussian_blur { sigma: 1 }"}, {{kU8, {4}}}, "inputs"},
      {{"box_blur {}"}, {image}, "size"},
      {{"box_blur { size: 3 height: -1 }"}, {image}, "height"},
      {{"box_blur { size: 3 border: 9 }"}, {image}, "border"},
      {{"box_blur { size: 2147483647 }"}, {image}, "size", 0, Reason::kOverLimit},
      {{"unsharp_mask {}"}, {image}, "sigma"},
      {{"unsharp_mask { sigma: 1 amount: inf }"}, {image}, "amount"},
      {{"unsharp_mask { sigma: 1 threshold: -1 }"}, {image}, "threshold"},
  });
}

}  // namespace
}  // namespace pixmill::test
