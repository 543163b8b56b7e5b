#include <cmath>

#include "tests/support/op_registry.h"
#include "tests/support/reference_image.h"

namespace pixmill::test {
namespace {

Array GaussianBlurReference(const v1::Step& step, const Inputs& inputs) {
  const v1::GaussianBlur& blur = step.gaussian_blur();
  const double sigma = blur.sigma();
  const int64_t size =
      blur.size() != 0 ? blur.size() : Round(sigma * (inputs[0].desc.dtype == kU8 ? 6 : 8) + 1) | 1;
  const auto border = blur.border() != 0 ? blur.border() : v1::Sampling::REFLECT_101;
  const auto bell = [&](int64_t x) { return std::exp(-std::pow(x, 2) / (2 * sigma * sigma)); };
  double total = 0;
  for (int64_t x = -size / 2; x <= size / 2; ++x) total += bell(x);

  const double zero = inputs[0].desc.quantization.value_or(Quantization{}).zero_point;
  Array image = AsImages(inputs[0]);
  for (double& value : image.values) value -= zero;
  for (const int axis : {2, 1}) {
    std::vector<Taps> taps(image.desc.shape[axis]);
    for (int64_t i = 0; i < std::ssize(taps); ++i) {
      for (int64_t x = -size / 2; x <= size / 2; ++x) {
        taps[i].emplace_back(Bordered(i + x, std::ssize(taps), border), bell(x) / total);
      }
    }
    image = FilteredAlong(image, axis, taps);
  }
  for (double& value : image.values) value += zero;
  return WithRank(Inexact(std::move(image), inputs[0]), inputs[0].desc.rank());
}

std::string DrawGaussianBlur(StepDraw& draw) { return StrCat("sigma: ", draw.Number(0.3, 2)); }

std::vector<Case> GaussianBlurExamples() {
  return {{{"gaussian_blur { sigma: 0.8 }"}, {Arbitrary({kU8, {11, 37, 3}})}},
          {{"gaussian_blur { sigma: 4 }"}, {Arbitrary({kU8, {5, 9}})}}};
}

std::vector<Sketch> ExtremeGaussianBlurs() {
  return {{{"gaussian_blur { sigma: 1000 }"}, {{kU8, {100'000, 100'000, 3}}}}};
}

const Registration kGaussianBlur("gaussian_blur", {.reference = GaussianBlurReference,
                                                   .draw = DrawGaussianBlur,
                                                   .examples = GaussianBlurExamples,
                                                   .extremes = ExtremeGaussianBlurs});

using GaussianBlurTest = OpTest;

TEST_F(GaussianBlurTest, UnlikeSigmasSizesAndBordersShareALaunch) {
  for (const PixelFormat& format : Formats({{kU8, 3}, {kF32, 1}})) {
    for (const char* border : {"BORDER_UNSPECIFIED", "CONSTANT", "REPLICATE", "PERIODIC"}) {
      for (const char* shape : {"sigma: 0.01", "sigma: 1.3", "sigma: 2 size: 23"}) {
        const std::string step = StrCat("gaussian_blur { ", shape, " border: ", border, " }");
        Add({step}, {Random({format.dtype, {35, 67, format.channels}})});
        Add({step}, {Random({format.dtype, {1, 3, format.channels}})});
      }
    }
  }
  const Report report = Check();
  EXPECT_GE(report.largest_batch, 24);
  EXPECT_EQ(report.outcomes[0].KernelNames(), "stencil");
}

TEST_F(GaussianBlurTest, TakesTwoPassesOverALargeKernel) {
  const std::string wide = "gaussian_blur { sigma: 9 border: CONSTANT }";
  Add({wide, "crop { x: 3 y: 2 width: 30 height: 9 }"}, {Random({kU8, {2, 20, 37, 3}})});
  Add({wide}, {Random({kU8, {20, 37, 3}, Quantization{0.5F, 100}})});
  EXPECT_EQ(Check().outcomes[0].KernelNames(), "stencil stencil");
}

TEST(GaussianBlurRefusalTest, NamesTheField) {
  const TensorDesc image{kU8, {4, 5, 3}};
  ExpectRefused({
      {{"gaussian_blur { size: 3 }"}, {image}, "sigma"},
      {{"gaussian_blur { sigma: -1 }"}, {image}, "sigma"},
      {{"gaussian_blur { sigma: 1 size: 4 }"}, {image}, "size"},
      {{"gaussian_blur { sigma: 1 size: -1 }"}, {image}, "size"},
      {{"gaussian_blur { sigma: 1 border: 9 }"}, {image}, "border"},
      {{"gaussian_blur { sigma: 1e300 }"}, {image}, "sigma", 0, Reason::kOverLimit},
      {{"gaussian_blur { sigma: 1 size: 8193 }"}, {image}, "size", 0, Reason::kOverLimit},
      {{"gaussian_blur { sigma: 1 }"}, {{kU8, {4}}}, "inputs"},
  });
}

}  // namespace
}  // namespace pixmill::test
