#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "tests/support/op_registry.h"
#include "tests/support/op_tester.h"
#include "tests/support/reference_image.h"

namespace pixmill::test {
namespace {

Array Filter2dReference(const v1::Step& step, const Inputs& inputs) {
  const v1::Filter2d& filter = step.filter2d();
  const Array image = AsImages(inputs[0]);
  const int width = filter.kernel_width();
  const int height = filter.kernel_size() / width;
  const auto border = filter.border() != 0 ? filter.border() : v1::Sampling::REFLECT_101;
  TensorDesc desc = image.desc;
  if (filter.dtype() != 0) desc.dtype = static_cast<DataType>(filter.dtype());
  if (desc.dtype != image.desc.dtype) desc.quantization.reset();
  const Quantization from = image.desc.quantization.value_or(Quantization{});
  const Quantization to = desc.quantization.value_or(Quantization{});
  Array output = Generate(desc, [&](const Shape& index) {
    double real = 0;
    for (int i = 0; i < filter.kernel_size(); ++i) {
      const int64_t y = Bordered(index[1] + i / width - height / 2, Height(image), border);
      const int64_t x = Bordered(index[2] + i % width - width / 2, Width(image), border);
      if (x < 0 || y < 0) continue;
      real +=
          (image.At({index[0], y, x, index[3]}) - from.zero_point) * from.scale * filter.kernel(i);
    }
    return real / to.scale + to.zero_point;
  });
  return WithRank(Inexact(std::move(output), image), inputs[0].desc.rank());
}

std::string DrawFilter2d(StepDraw& draw) {
  return "kernel_width: 3 kernel: " + draw.Numbers(9, -0.1, 0.26);
}

std::vector<Case> Filter2dExamples() {
  return {{{"filter2d { kernel: [0, 0.2, 0, 0.25, 0, 0.3, 0, 0.2, 0] kernel_width: 3 }"},
           {WithGaps(Arbitrary({kU8, {11, 37, 3}}), 0, 2)}}};
}

std::vector<Case> TypicalFilters() {
  return OnPhotos({{"filter2d { kernel: [0, 1, 0, 1, 2, 1, 0, 1, 0] kernel_width: 3 }"}});
}

std::vector<Sketch> ExtremeFilters() {
  const std::string ones = absl::StrJoin(std::vector<int>(size_t{101} * 101 - 1, 1), ",");
  return {{{StrCat("filter2d { kernel_width: 101 kernel: [0,", ones, "] }")},
           {{kU8, {100'000, 100'000, 3}}}}};
}

const Registration kFilter2d("filter2d", {.reference = Filter2dReference,
                                          .draw = DrawFilter2d,
                                          .examples = Filter2dExamples,
                                          .typical = TypicalFilters,
                                          .extremes = ExtremeFilters});

constexpr const char* kFilterBorders[] = {"BORDER_UNSPECIFIED", "CONSTANT", "REPLICATE", "REFLECT",
                                          "REFLECT_101",        "PERIODIC"};

class Filter2dTest : public OpTest {
 protected:
  // Not symmetric, with a sum near 1.
  std::string Filter(int64_t width, int64_t height, const std::string& more = "") {
    const double mean = 1 / static_cast<double>(width * height);
    const Array kernel = Random({kF32, {height, width}}, -mean, 3 * mean);
    return StrCat("filter2d { kernel: [", absl::StrJoin(kernel.values, ","),
                  "] kernel_width: ", width, " ", more, " }");
  }
};

TEST_F(Filter2dTest, CorrelatesWithEachBorder) {
  for (const PixelFormat& format :
       Formats({{kU8, 3}, {kI16, 2}, {kF16, 19}, {kBf16, 3}, {kF32, 1}})) {
    for (const char* name : kFilterBorders) {
      const std::string border = StrCat("border: ", name);
      Add({Filter(5, 3, border)}, {Random({format.dtype, {12, 35, format.channels}})});
      // The kernel reaches past the far side.
      Add({Filter(9, 7, border)}, {Random({format.dtype, {1, 3, format.channels}})});
    }
  }
  EXPECT_GE(Check().largest_batch, 12);
}

TEST_F(Filter2dTest, TakesViewsBatchesAndSizesAroundTileEdges) {
  for (const int64_t side : {31, 32, 33, 64, 65}) {
    Add({Filter(3, 3)}, {Random({kU8, {side, side, 3}})});
  }
  const Array images = Random({kU8, {2, 20, 37, 3}});
  for (const std::string& filter : {Filter(1, 1), Filter(31, 1), Filter(1, 31), Filter(11, 11)}) {
    Add({filter}, {WithGaps(images, 1, 1)});
  }
  Add({"crop { x: 1 y: 1 width: 33 height: 9 }", "flip { horizontal: true }", Filter(3, 5)},
      {images});
  Add({Filter(3, 5), "crop { x: 1 y: 1 width: 33 height: 9 }"}, {images});
  Add({Filter(3, 3)}, {Random({kF32, {1, 33000}})});
  Add({Filter(3, 3)}, {Zeros({kU8, {0, 4, 4, 3}})});
  Check();
}

TEST_F(Filter2dTest, SaturatesOrWidensAndFiltersRealValues) {
  const std::string sobel = "filter2d { kernel: [-1, 0, 1, -2, 0, 2, -1, 0, 1] kernel_width: 3 ";
  for (const DataType dtype : Types({kU8, kI16})) {
    const std::string step = StrCat(sobel, "border: CONSTANT dtype: ", NameOf(dtype), " }");
    Add({step}, {Random({kU8, {20, 37, 3}})});
    Add({step}, {Random({kU8, {20, 37, 3}, Quantization{0.5F, 100}})});
  }
  Check();
}

TEST_F(Filter2dTest, TakesAKernelApartOnlyIfItIsARowTimesAColumn) {
  const Array row = Random({kF32, {7}}, -0.2, 0.5);
  Array kernel = Generate(
      {kF32, {5, 7}}, [&](const Shape& at) { return row.values[at[1]] * row.values[6 - at[0]]; });
  const auto add = [&](int width, const std::vector<double>& weights) {
    std::vector<std::string> texts;
    for (const double weight : weights) texts.push_back(absl::StrFormat("%.9g", weight));
    Add({StrCat("filter2d { kernel_width: ", width, " kernel: [", absl::StrJoin(texts, ","),
                "] }")},
        {Random({kU8, {20, 37, 3}})});
  };
  add(7, kernel.values);
  kernel.values[3] += 0.01;
  add(7, kernel.values);
  add(1, {0, 0, 0});
  const Report report = Check();
  EXPECT_EQ(report.outcomes[0].KernelNames(), "stencil_separable");
  EXPECT_EQ(report.outcomes[1].KernelNames(), "stencil");
}

TEST_F(Filter2dTest, AKernelOfWholeNumbersStaysExactWhenTakenApart) {
  Add({"filter2d { kernel: [-3, -10, -3, 0, 0, 0, 3, 10, 3] kernel_width: 3 border: CONSTANT }"},
      {ArrayOf({kF32, {2, 3}}, {0, 0, 0, 7, 11, 13})},
      ArrayOf({kF32, {2, 3}}, {103, 170, 163, 0, 0, 0}));
  EXPECT_EQ(Check().outcomes[0].KernelNames(), "stencil_separable");
}

TEST(Filter2dRefusalTest, NamesTheField) {
  const TensorDesc image{kU8, {4, 5, 3}};
  ExpectRefused({
      {{"filter2d { kernel: 1 }"}, {image}, "kernel_width"},
      {{"filter2d { kernel: [1, 1] kernel_width: 2 }"}, {image}, "kernel_width"},
      {{"filter2d { kernel: 1 kernel_width: -1 }"}, {image}, "kernel_width"},
      {{"filter2d { kernel_width: 1 }"}, {image}, "kernel"},
      {{"filter2d { kernel: [1, 1] kernel_width: 1 }"}, {image}, "kernel"},
      {{"filter2d { kernel: [1, 1, 1, 1] kernel_width: 3 }"}, {image}, "kernel"},
      {{"filter2d { kernel: nan kernel_width: 1 }"}, {image}, "kernel"},
      {{"filter2d { kernel: 1 kernel_width: 1 border: 9 }"}, {image}, "border"},
      {{"filter2d { kernel: 1 kernel_width: 1 dtype: FLOAT64 }"}, {image}, "dtype"},
      {{"filter2d { kernel: 1 kernel_width: 1 }"}, {{kU8, {4}}}, "inputs"},
  });
}

}  // namespace
}  // namespace pixmill::test
