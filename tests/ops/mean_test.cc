#include "tests/support/op_registry.h"
#include "tests/support/reference_image.h"

namespace pixmill::test {
namespace {

Array MeanReference(const v1::Step& step, const Inputs& inputs) {
  const v1::Reduction& mean = step.mean();
  const Array& input = inputs[0];
  const int rank = input.desc.rank();
  Shape kept = mean.axes().empty() ? Shape(rank, 1) : input.desc.shape;
  std::vector<bool> reduced(rank, mean.axes().empty());
  for (const int axis : mean.axes()) {
    kept[(axis + rank) % rank] = 1;
    reduced[(axis + rank) % rank] = true;
  }
  Array output = Zeros({TypeOr(mean.dtype(), kF32), kept});
  const Shape strides = DenseStrides(kept);
  const double share = static_cast<double>(ElementCount(kept)) / input.desc.elements();
  const Array real = Generate({kF64, input.desc.shape}, [&](const Shape& index) {
    int64_t at = 0;
    for (int axis = 0; axis < rank; ++axis) at += reduced[axis] ? 0 : index[axis] * strides[axis];
    output.values[at] += share * Real(input.desc, input.At(index));
    return Real(input.desc, input.At(index));
  });
  for (int axis = rank - 1; axis >= 0 && !mean.keep_axes(); --axis) {
    if (reduced[axis]) output.desc.shape.erase(output.desc.shape.begin() + axis);
  }
  return Inexact(std::move(output), real);
}

std::string DrawMean(StepDraw& draw) {
  const int axis = draw.Below(draw.input().rank());
  return StrCat("keep_axes: true axes: ", axis);
}

std::vector<Case> MeanExamples() {
  return {{{"mean { axes: [0, 1] }"}, {Arbitrary({kU8, {61, 37, 3}})}},
          {{"mean { axes: -1 }"}, {Arbitrary({kF32, {11, 37}})}}};
}

const Registration kMean("mean",
                         {.reference = MeanReference, .draw = DrawMean, .examples = MeanExamples});

using MeanTest = OpTest;

TEST_F(MeanTest, TakesAnyAxes) {
  for (const DataType dtype : Types({kU8, kF32})) {
    for (const char* axes : {"", "axes: 0", "axes: [1, 2]", "axes: [-1, 0]", "axes: 3",
                             "axes: [2, 0] keep_axes: true"}) {
      for (const Shape& shape : {Shape{2, 33, 67, 3}, Shape{3, 1, 5, 300}}) {
        Add({StrCat("mean { ", axes, " }")}, {Random({dtype, shape})});
      }
    }
  }
  Add({"mean {}"}, {Random({kF32, {}})});
  Add({"mean { axes: 1 }"}, {Zeros({kF32, {0, 4}})});
  Add({"mean { axes: 0 }"}, {Random({kU8, {9, 7}, Quantization{0.5F, 100}})});
  Add({"mean { axes: 0 dtype: UINT8 }"}, {Random({kU8, {9, 7}})});
  Check();
}

TEST_F(MeanTest, KeepsItsPrecisionOverMillionsOfValues) {
  const TensorDesc desc{kU8, {1100, 1000, 3}};
  Array expected = ArrayOf({kF32, {3}}, {253, 254, 255});
  expected.tolerance = 1e-4;
  Add({"mean { axes: [0, 1] }"},
      {ViewOf(ArrayOf({kU8, {3}}, {253, 254, 255}), desc.shape, {0, 0, 1})}, expected);
  Check({.guarded = false});
}

TEST_F(MeanTest, GivesTheSameBitsWhateverTheStrides) {
  const Array planes = Random({kF32, {3, 70, 90}});
  Add({{R"(transpose { perm: [1, 2, 0] } name: "t")", "mean { axes: [0, 1] }"}, {planes}});
  Add({{R"(transpose { perm: [1, 2, 0] } name: "t")", "mean { axes: [0, 1] }"},
       {planes},
       std::nullopt,
       {"t"}});
  const Report report = Check();
  EXPECT_EQ(report.outcomes[0].KernelNames(), "reduce reduce");
  EXPECT_EQ(report.outcomes[0].output.values, report.outcomes[1].output.values);
}

TEST(MeanRefusalTest, NamesTheField) {
  const TensorDesc image{kU8, {4, 5, 3}};
  ExpectRefused({
      {{"mean { axes: 3 }"}, {image}, "axes"},
      {{"mean { axes: -4 }"}, {image}, "axes"},
      {{"mean { axes: [2, -1] }"}, {image}, "twice"},
      {{"mean { axes: 0 }"}, {{kF32, {0, 3}}}, "no values"},
      {{"mean { dtype: FLOAT64 }"}, {image}, "dtype"},
      {{"mean {}"}, {{kI64, {4}}}, "INT64"},
  });
}

}  // namespace
}  // namespace pixmill::test
