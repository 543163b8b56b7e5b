// sobel and laplacian.
#include "tests/support/op_registry.h"
#include "tests/support/reference_stencil.h"

namespace pixmill::test {
namespace {

double Binomial(int n, int k) {
  if (k < 0 || k > n) return 0;
  return k == 0 ? 1 : Binomial(n - 1, k - 1) * n / k;
}

// The coefficients of (x - 1)^order times (x + 1)^rest.
std::vector<double> SobelWeights(int order, int size) {
  if (size == -1 && order == 0) return {3, 10, 3};
  if (size < 3 && order > 0) size = 3;
  std::vector<double> weights(size);
  for (int i = 0; i < size; ++i) {
    for (int k = 0; k <= order; ++k) {
      weights[i] +=
          std::pow(-1, order - k) * Binomial(order, k) * Binomial(size - 1 - order, i - k);
    }
  }
  return weights;
}

template <typename Derivative>
Array StoredDerivative(const Derivative& derivative, Array reals, const Array& input) {
  const DataType own = input.desc.dtype;
  const bool bytes = SizeOf(own) == 1 && !input.desc.quantization;
  const DataType dtype = TypeOr(derivative.dtype(), IsFloat(own) ? own : bytes ? kI16 : kF32);
  for (double& value : reals.values) value *= derivative.has_scale() ? derivative.scale() : 1;
  return Inexact(InStoredUnits(std::move(reals), dtype), input);
}

Array SobelReference(const v1::Step& step, const Inputs& inputs) {
  const v1::Sobel& sobel = step.sobel();
  const int size = sobel.size() != 0 ? sobel.size() : 3;
  return StoredDerivative(sobel,
                          Correlated(inputs[0], SobelWeights(sobel.dx(), size),
                                     SobelWeights(sobel.dy(), size), sobel.border()),
                          inputs[0]);
}

Array LaplacianReference(const v1::Step& step, const Inputs& inputs) {
  const v1::Laplacian& laplacian = step.laplacian();
  const std::vector<double> second = SobelWeights(2, std::max(laplacian.size(), 1));
  const std::vector<double> smooth = SobelWeights(0, std::max(laplacian.size(), 1));
  Array sum = Correlated(inputs[0], second, smooth, laplacian.border());
  const Array down = Correlated(inputs[0], smooth, second, laplacian.border());
  for (size_t i = 0; i < sum.values.size(); ++i) sum.values[i] += down.values[i];
  return StoredDerivative(laplacian, std::move(sum), inputs[0]);
}

std::string DrawSobel(StepDraw& draw) {
  return StrCat(draw.OneOf({"dx: 1 ", "dy: 1 ", "dx: 2 "}), draw.OneOf({"dtype: UINT8", ""}, 1));
}

std::string DrawLaplacian(StepDraw& draw) { return draw.OneOf({"dtype: UINT8", "size: 3"}, 1); }

std::vector<Case> SobelExamples() { return {{{"sobel { dx: 1 }"}, {Arbitrary({kU8, {5, 9, 3}})}}}; }

std::vector<Case> LaplacianExamples() {
  return {{{"laplacian {}"}, {Arbitrary({kU8, {5, 9, 3}})}}};
}

const Registration kSobel("sobel", {.reference = SobelReference,
                                    .draw = DrawSobel,
                                    .examples = SobelExamples});
const Registration kLaplacian("laplacian", {.reference = LaplacianReference,
                                            .draw = DrawLaplacian,
                                            .examples = LaplacianExamples});

using DerivativesTest = OpTest;

TEST_F(DerivativesTest, ARampHasItsSlopeAndNoCurve) {
  const Array ramp = ArrayOf({kU8, {1, 4, 3}}, {9, 0, 0, 8, 2, 0, 7, 4, 0, 6, 6, 0});
  Add({"sobel { dx: 1 }"}, {ramp},
      ArrayOf({kI16, {1, 4, 3}}, {0, 0, 0, -8, 16, 0, -8, 16, 0, 0, 0, 0}));
  Add({"laplacian {}"}, {ramp}, ArrayOf({kI16, {1, 4, 3}}, {-2, 4, 0, 0, 0, 0, 0, 0, 0, 2, -4, 0}));
  Check();
}

TEST_F(DerivativesTest, TakeEachOrderSizeAndScale) {
  for (const PixelFormat& format : Formats({{kU8, 3}})) {
    for (const char* step :
         {"sobel { dy: 1 }", "sobel { dx: 1 dy: 2 size: 1 }", "sobel { dy: 1 size: -1 }",
          "sobel { dx: 3 size: 7 scale: -0.1 border: CONSTANT }", "laplacian { size: 3 }",
          "laplacian { size: 7 scale: 0.25 border: REPLICATE }"}) {
      Add({step}, {Random({format.dtype, {9, 67, format.channels}})});
    }
  }
  Add({"sobel { dx: 1 border: CONSTANT }"}, {Random({kI8, {9, 37}, Quantization{0.5F, -9}})});
  Check();
}

TEST(DerivativesRefusalTest, NamesTheField) {
  const TensorDesc image{kU8, {4, 5, 3}};
  ExpectRefused({
      {{"sobel {}"}, {image}, "dx or dy"},
      {{"sobel { dx: 3 }"}, {image}, "dx"},
      {{"sobel { dx: 2 dy: -1 }"}, {image}, "dy"},
      {{"sobel { dx: 1 dy: 1 size: -1 }"}, {image}, "dx or dy"},
      {{"sobel { dx: 1 size: 4 }"}, {image}, "size"},
      {{"sobel { dx: 1 size: 33 }"}, {image}, "size", 0, Reason::kOverLimit},
      {{"sobel { dx: 1 scale: 1e39 }"}, {image}, "scale"},
      {{"laplacian { size: -1 }"}, {image}, "size"},
      {{"laplacian { border: 9 }"}, {image}, "border"},
      {{"laplacian { dtype: FLOAT64 }"}, {image}, "dtype"},
  });
}

}  // namespace
}  // namespace pixmill::test
