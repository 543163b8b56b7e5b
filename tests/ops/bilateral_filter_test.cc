#include "tests/support/op_registry.h"
#include "tests/support/reference_stencil.h"

namespace pixmill::test {
namespace {

Array BilateralFilterReference(const v1::Step& step, const Inputs& inputs) {
  const v1::BilateralFilter& filter = step.bilateral_filter();
  const int64_t radius = std::max<int64_t>(
      filter.size() != 0 ? filter.size() / 2 : Round(1.5 * filter.sigma_space()), 1);
  const Array image = AsImages(inputs[0]);
  const Quantization quantization = QuantizationOf(image);
  const auto filtered = [&](const Shape& at) {
    const auto tap = [&](int64_t dx, int64_t dy, int64_t channel) {
      const int64_t x = Bordered(at[2] + dx, Width(image), OrReflected(filter.border()));
      const int64_t y = Bordered(at[1] + dy, Height(image), OrReflected(filter.border()));
      return x < 0 || y < 0 ? quantization.zero_point : image.At({at[0], y, x, channel});
    };
    double sum = 0;
    double total = 0;
    for (int64_t dy = -radius; dy <= radius; ++dy) {
      for (int64_t dx = -radius; dx <= radius; ++dx) {
        if (dx * dx + dy * dy > radius * radius) continue;
        double distance = 0;
        for (int64_t c = 0; c < image.desc.shape[3]; ++c) {
          distance += std::abs(tap(dx, dy, c) - tap(0, 0, c)) * quantization.scale;
        }
        const double weight = std::exp(-std::pow(distance / filter.sigma_color(), 2) / 2 -
                                       std::pow(std::hypot(dx, dy) / filter.sigma_space(), 2) / 2);
        sum += weight * tap(dx, dy, at[3]);
        total += weight;
      }
    }
    return sum / total;
  };
  return WithRank(Inexact(Generate(image.desc, filtered), image), inputs[0].desc.rank());
}

std::string DrawBilateralFilter(StepDraw& draw) {
  return StrCat("size: 3 sigma_space: 2 sigma_color: ", draw.Number(10, 200));
}

std::vector<Case> BilateralFilterExamples() {
  return {{{"bilateral_filter { size: 5 sigma_color: 90 sigma_space: 2 }"},
           {Arbitrary({kU8, {5, 9, 3}})}}};
}

std::vector<Sketch> ExtremeBilateralFilters() {
  return {{{"bilateral_filter { sigma_color: 9 sigma_space: 80 }"}, {{kU8, {20'000, 20'000, 3}}}}};
}

const Registration kBilateralFilter("bilateral_filter", {.reference = BilateralFilterReference,
                                                         .draw = DrawBilateralFilter,
                                                         .examples = BilateralFilterExamples,
                                                         .extremes = ExtremeBilateralFilters});

using BilateralFilterTest = OpTest;

TEST_F(BilateralFilterTest, WeighsADiscByPlaceAndColour) {
  for (const PixelFormat& format : Formats({{kU8, 3}, {kF32, 1}})) {
    if (format.channels > 4) continue;
    Add({"bilateral_filter { size: 5 sigma_color: 90 sigma_space: 2 }"},
        {Random({format.dtype, {17, 66, format.channels}})});
    for (const char* fields :
         {"size: 1 sigma_color: 1e300 sigma_space: 1e300 border: CONSTANT",
          "size: 4 sigma_color: 1e-300 sigma_space: 1", "sigma_color: 150 sigma_space: 4.2",
          "size: 7 sigma_color: 150 sigma_space: 1e-300 border: PERIODIC"}) {
      Add({StrCat("bilateral_filter { ", fields, " }")},
          {Random({format.dtype, {2, 3, 5, format.channels}})});
    }
  }
  Add({"bilateral_filter { size: 3 sigma_color: 20 sigma_space: 2 border: CONSTANT }"},
      {Random({kU8, {5, 9, 3}, Quantization{0.1F, 100}})});
  EXPECT_GE(Check().largest_batch, 6);
}

TEST(BilateralFilterRefusalTest, NamesTheField) {
  const TensorDesc image{kU8, {4, 5, 3}};
  const auto step = [](const char* fields) { return StrCat("bilateral_filter { ", fields, " }"); };
  ExpectRefused({
      {{step("sigma_space: 1")}, {image}, "sigma_color"},
      {{step("sigma_color: 1 sigma_space: nan")}, {image}, "sigma_space"},
      {{step("sigma_color: 1 sigma_space: 1e9")}, {image}, "sigma_space", 0, Reason::kOverLimit},
      {{step("sigma_color: 1 sigma_space: 1 size: -1")}, {image}, "size"},
      {{step("sigma_color: 1 sigma_space: 1 border: 9")}, {image}, "border"},
      {{step("sigma_color: 1 sigma_space: 1")}, {{kU8, {4, 5, 6}}}, "inputs"},
  });
}

}  // namespace
}  // namespace pixmill::test
