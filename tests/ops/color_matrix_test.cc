#include "absl/strings/str_join.h"
#include "tests/support/op_registry.h"
#include "tests/support/reference_image.h"

namespace pixmill::test {
namespace {

Array ColorMatrixReference(const v1::Step& step, const Inputs& inputs) {
  const v1::ColorMatrix& mix = step.color_matrix();
  const Array image = AsImages(inputs[0]);
  const int columns = static_cast<int>(image.desc.shape[3]);
  TensorDesc desc = image.desc;
  desc.shape[3] = mix.matrix_size() / columns;
  desc.dtype = TypeOr(mix.dtype(), desc.dtype);
  if (desc.dtype != image.desc.dtype) desc.quantization.reset();
  const Quantization to = desc.quantization.value_or(Quantization{});
  Array output = Generate(desc, [&](const Shape& index) {
    const int row = static_cast<int>(index[3]);
    double real = mix.offset().empty() ? 0 : mix.offset(row % mix.offset_size());
    for (int column = 0; column < columns; ++column) {
      real += static_cast<double>(mix.matrix(row * columns + column)) *
              Real(image.desc, image.At({index[0], index[1], index[2], column}));
    }
    return real / to.scale + to.zero_point;
  });
  return WithRank(Inexact(std::move(output), image), std::max(inputs[0].desc.rank(), 3));
}

std::string DrawColorMatrix(StepDraw& draw) {
  const int64_t rows = draw.OneOf({draw.channels(), int64_t{1}, int64_t{4}}, 1);
  const std::string matrix = draw.Numbers(rows * draw.channels(), -0.2, 0.8);
  return StrCat("matrix: ", matrix, "offset: ", draw.Numbers(rows, -5, 5));
}

std::vector<Case> ColorMatrixExamples() {
  return {{{"color_matrix { matrix: [0.4, 0.8, 0.2, 0.3, 0.7, 0.2, 0.3, 0.5, 0.1] offset: 3 }"},
           {Arbitrary({kU8, {11, 37, 3}})}}};
}

const Registration kColorMatrix("color_matrix", {.reference = ColorMatrixReference,
                                                 .draw = DrawColorMatrix,
                                                 .examples = ColorMatrixExamples});

class ColorMatrixTest : public OpTest {
 protected:
  std::string Mix(int64_t rows, int64_t columns, const std::string& more = "") {
    return StrCat("color_matrix { matrix: [",
                  absl::StrJoin(Random({kF32, {rows, columns}}, -0.3, 0.9).values, ","),
                  "] offset: [", absl::StrJoin(Random({kF32, {rows}}, -9, 9).values, ","), "] ",
                  more, " }");
  }
};

TEST_F(ColorMatrixTest, ChangesTheChannelsAndTheType) {
  for (const DataType dtype : Types({kU8})) {
    Add({Mix(3, 3)}, {Random({dtype, {2, 35, 67, 3}})});
    Add({Mix(3, 3)}, {WithGaps(Random({dtype, {9, 5, 3}}), 2, 1)});
    Add({Mix(3, 1)}, {Random({dtype, {9, 5}})});
    Add({Mix(2, 4, "dtype: FLOAT32")}, {Random({dtype, {9, 5, 4}})});
  }
  Add({Mix(3, 3)}, {Random({kU8, {9, 5, 3}, Quantization{0.5F, 100}})});
  Add({Mix(3, 3)}, {Zeros({kU8, {0, 9, 5, 3}})});
  Check();
}

TEST_F(ColorMatrixTest, TakesIndexChangesOnEitherSideIntoOneLaunch) {
  const std::string swap = "convert_color { source: RGB target: BGR }";
  const Array image = Random({kU8, {20, 37, 3}});
  const std::string named = R"( name: "mixed")";
  ExpectFused({{swap, Mix(3, 3) + named, swap, "crop { x: 1 y: 2 width: 30 height: 9 }"},
               {image},
               std::nullopt,
               {"mixed"}},
              "read_pixels");
  ExpectFused({{Mix(4, 3) + named, "convert_color { source: RGBA target: BGR }"},
               {image},
               std::nullopt,
               {"mixed"}},
              "map_pixels");
}

TEST_F(ColorMatrixTest, RidesOnAResizeWithANormalizeAfterIt) {
  const std::vector<std::string> steps = {
      R"(resize { width: 70 height: 40 filter: LINEAR_ANTIALIAS } name: "small")",
      Mix(3, 3) + R"( name: "mixed")", "normalize { mean: [1, 2, 3] stddev: [4, 5, 6] }",
      "transpose { perm: [2, 0, 1] }"};
  ExpectFused({steps, {Random({kU8, {90, 130, 3}})}, std::nullopt, {"small", "mixed"}},
              "resize_across resize_down");
}

TEST(ColorMatrixRefusalTest, NamesTheField) {
  const TensorDesc image{kU8, {4, 5, 3}};
  ExpectRefused({
      {{"color_matrix {}"}, {image}, "matrix"},
      {{"color_matrix { matrix: [1, 2] }"}, {image}, "matrix"},
      {{"color_matrix { matrix: [1, 2, 3, 4, 5] }"}, {{kU8, {4, 5}}}, "matrix"},
      {{"color_matrix { matrix: [1, 2, nan] }"}, {image}, "matrix"},
      {{"color_matrix { matrix: [1, 2, 3] offset: [1, 2] }"}, {image}, "offset"},
      {{"color_matrix { matrix: [1, 2, 3] offset: inf }"}, {image}, "offset"},
      {{"color_matrix { matrix: [1, 2, 3] dtype: BOOL }"}, {image}, "dtype"},
      {{"color_matrix { matrix: [1, 2, 3, 4, 5] }"}, {{kU8, {3, 4, 5}}}, "channels"},
  });
}

}  // namespace
}  // namespace pixmill::test
