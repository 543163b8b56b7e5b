// The pixel program and the reduction, apart from any one operator.
#include <cmath>

#include "server/ops/image.h"
#include "server/ops/reduction.h"
#include "tests/support/op_tester.h"
#include "tests/support/reference_image.h"

namespace pixmill::test {
namespace {

using Lowering = decltype(Operator::lower);
using Inference = decltype(Operator::infer);

StatusOr<TensorDesc> InferSame(const v1::Step& /*step*/, std::span<const Argument> inputs,
                               const Limits& /*limits*/) {
  return inputs[0].desc;
}

class PrimitivesTest : public OpTest {
 protected:
  // A step of `fields`, which the functions plan in place of the daemon's Mean.
  void AddOwn(const std::string& fields, Inference infer, Lowering lower, Array input,
              Array expected) {
    Add({.steps = {StrCat("mean { ", fields, " }")},
         .inputs = {std::move(input)},
         .expected = std::move(expected),
         .own_operators = {{v1::Step::kMean, {.infer = infer, .lower = lower}}}});
  }
};

struct StepCase {
  PixelStep step;
  std::vector<double> expected;
};

// What each step makes of -2.5, 1, NaN and 300, in channels 0, 1, 0 and 1.
std::vector<StepCase> StepCases() {
  std::vector<float> tables(512);
  for (size_t i = 0; i < tables.size(); ++i) tables[i] = 1000 + static_cast<float>(i);
  return {
      {{kPixelAdd, {1, 2}}, {-1.5, 3, kNan, 302}},
      {{kPixelSubtract, {1}}, {-3.5, 0, kNan, 299}},
      {{kPixelMultiply, {2, -1}}, {-5, -1, kNan, -300}},
      {{kPixelDivide, {2}}, {-1.25, 0.5, kNan, 150}},
      {{kPixelAbs}, {2.5, 1, kNan, 300}},
      {{kPixelRound, {1}, -128, 127}, {-1, 2, 1, 127}},
      {{kPixelHalf}, {-2.5, 1, kNan, 300}},
      {{kPixelClamp, {0}, 0, 6}, {0, 1, kNan, 6}},
      {{kPixelMin, {-3, 7}}, {-3, 1, kNan, 7}},
      {{kPixelMax, {0, 7}}, {0, 7, kNan, 300}},
      {{.op = kPixelCompare, .given = {0, 1}, .data = {4, 5, 6, 7}}, {4, 5, 7, 6}},
      {{.op = kPixelSelect, .given = {0, 128}, .data = {-1, 255, 0, 9}}, {9, 9, 9, -45}},
      {LookUpStep(tables), {1000, 1257, 1000, 1511}},
      {{kPixelPower, {2, 0}}, {6.25, 1, kNan, 1}},
      {{kPixelPosterize, {4, 0}}, {0, 1, kNan, 300}},
      {{.op = kPixelLongLookUp, .highest = 299, .data = tables}, {1000, 1001, 1000, 1299}},
      {{.op = kPixelCurve, .given = {0.5}, .data = {1, 100, 0.25, 2, 3, 4, 5}}, {-5, 9, kNan, 23}},
      {{kPixelLeak, {0.5, 7}}, {-1.25, 1, kNan, 300}},
      {{kPixelSigmoid}, {0.0758582, 0.7310586, kNan, 1}},
      {{kPixelTanh}, {-0.9866143, 0.7615942, kNan, 1}},
      {{kPixelSilu}, {-0.1896455, 0.7310586, kNan, 300}},
      {{kPixelHardSwish}, {-2.5 / 12, 4.0 / 6, kNan, 300}},
      {MatrixStep({0, 2, 1, 1}, 2), {2, -1.5, kNan, kNan}},
      {PickStep({1, 0}, 2), {1, -2.5, 300, kNan}},
  };
}

StatusOr<Value> LowerStepCase(const v1::Step& step, std::span<Value> inputs,
                              const TensorDesc& output, PlanBuilder& builder) {
  const PixelProgram program{{StepCases()[step.mean().axes(0)].step}, 2};
  if (program.MixedChannels() > 0) {
    MixChannels(builder, inputs[0], program, output);
  } else {
    inputs[0].Apply(builder, program, output);
  }
  return std::move(inputs[0]);
}

TEST_F(PrimitivesTest, TheKernelKnowsEveryStepOfThePixelProgram) {
  const TensorDesc desc{kF32, {1, 2, 2}};
  const std::vector<StepCase> cases = StepCases();
  // The later steps need three channels, and each has an operator that tests it.
  ASSERT_EQ(cases.size(), kPixelPick);
  for (size_t i = 0; i < cases.size(); ++i) {
    EXPECT_EQ(cases[i].step.op, i + 1);
    Array expected = ArrayOf(desc, cases[i].expected);
    expected.tolerance = 1e-5;
    AddOwn(StrCat("axes: ", i), InferSame, LowerStepCase, ArrayOf(desc, {-2.5, 1, kNan, 300}),
           expected);
  }
  Check();
}

TEST_F(PrimitivesTest, ASecondTensorIsReadOnAnImageKernelsStores) {
  const Array image = Random({kU8, {20, 37, 3}});
  const std::string resize =
      R"(inputs: "a" name: "r" resize { width: 70 height: 33 filter: LINEAR })";
  for (const Shape& shape : {Shape{33, 70, 3}, Shape{33, 70, 1}, Shape{70, 3}}) {
    ExpectFused({{resize, R"(inputs: ["b", "r"] subtract {})", "flip { horizontal: true }",
                  "crop { x: 2 y: 1 width: 66 height: 30 }", "transpose {}"},
                 {image, Random({kU8, shape})},
                 std::nullopt,
                 {"r"}},
                "resize");
  }
}

TEST_F(PrimitivesTest, ASecondTensorFollowsAStoreThatIsReorderedLater) {
  ExpectFused({{R"(inputs: "a" name: "r" resize { width: 700 height: 600 filter: LINEAR })",
                R"(inputs: ["r", "b"] abs_diff {})", "transpose {}", "flip { vertical: true }"},
               {Random({kU8, {20, 37, 3}}), Random({kU8, {600, 700, 3}})},
               std::nullopt,
               {"r"}},
              "resize transpose");
}

TEST_F(PrimitivesTest, AReductionsNumberIsReadOnAnImageKernelsStores) {
  ExpectFused({{R"(inputs: "a" name: "m" mean { axes: [0, 1] })",
                R"(inputs: "a" name: "r" resize { width: 70 height: 33 filter: LINEAR })",
                R"(inputs: ["r", "m"] subtract { dtype: FLOAT32 })"},
               {Random({kU8, {20, 37, 3}})},
               std::nullopt,
               {"r"}},
              "reduce resize");
}

TEST_F(PrimitivesTest, AResidualSumAndABiasRideOnEachConvolution) {
  const auto expect = [&](const char* fields, const Shape& weights, const char* kernels) {
    ExpectFused(
        {{StrCat(R"(inputs: ["a", "b"] name: "y" conv2d { pads: [1, 1, 1, 1] )", fields, " }"),
          R"(inputs: ["y", "a"] name: "s" add {})", R"(inputs: ["s", "c"] multiply {})",
          "flip { vertical: true }"},
         {Random({kF32, {2, 18, 9, 10}}), Random({kF32, weights}), Random({kF32, {18, 1, 1}})},
         std::nullopt,
         {"y"}},
        kernels);
  };
  expect("groups: 18 activation: RELU", {18, 1, 3, 3}, "conv_depthwise");
  expect("groups: 2", {18, 9, 3, 3}, "*_weights *conv*");
  expect("algorithm: WINOGRAD_2X2", {18, 18, 3, 3}, "* winograd_output");
  expect("algorithm: WINOGRAD_4X4", {18, 18, 3, 3}, "*winograd_*");
}

StatusOr<TensorDesc> InferReduced(const v1::Step& step, std::span<const Argument> inputs,
                                  const Limits& /*limits*/) {
  return TensorDesc{kF32, CheckReduction(step.mean(), inputs[0].desc.shape)->output};
}

template <FoldKind kFold>
StatusOr<Value> LowerExtreme(const v1::Step& step, std::span<Value> inputs,
                             const TensorDesc& output, PlanBuilder& builder) {
  return Reduce(builder, inputs[0], *CheckReduction(step.mean(), inputs[0].desc().shape), kFold, {},
                output);
}

TEST_F(PrimitivesTest, AReductionFindsExtremesAndKeepsANan) {
  Array values = Random({kF32, {3, 9000}}, 1, 2);
  values.values[8999] = -4;
  values.values[9000] = 7;
  values.values[20000] = kNan;
  const auto row = [&](int64_t index) {
    return std::span(values.values).subspan(9000 * index, 9000);
  };
  AddOwn("axes: 1", InferReduced, LowerExtreme<kFoldMin>, values,
         ArrayOf({kF32, {3}}, {-4, std::ranges::min(row(1)), kNan}));
  AddOwn("axes: 1", InferReduced, LowerExtreme<kFoldMax>, values,
         ArrayOf({kF32, {3}}, {std::ranges::max(row(0)), 7, kNan}));
  Check();
}

}  // namespace
}  // namespace pixmill::test
