// Sum, Mean, Min, Max, Argmin and Argmax.
#include <cmath>
#include <numeric>

#include "tests/support/op_registry.h"
#include "tests/support/reference_image.h"
#include "tests/support/reference_tensor.h"

namespace pixmill::test {
namespace {

Groups ReducedGroups(const v1::Step& step, const Array& input) {
  const auto& reduction = FieldsOf<v1::Reduction>(step);
  return GroupsAlong(input, {reduction.axes().begin(), reduction.axes().end()},
                     reduction.keep_axes());
}

Array SumOrMeanReference(const v1::Step& step, const Inputs& inputs) {
  const TensorDesc& from = inputs[0].desc;
  const bool exact = step.has_sum() && !IsFloat(from.dtype) && !from.quantization;
  Array real = inputs[0];
  for (double& value : real.values) value = from.quantization ? Real(from, value) : value;
  const Groups groups = ReducedGroups(step, real);
  Array output{{TypeOr(FieldsOf<v1::Reduction>(step).dtype(), exact ? kI64 : kF32), groups.shape}};
  for (const std::vector<double>& members : groups.members) {
    const double sum = std::accumulate(members.begin(), members.end(), 0.0);
    output.values.push_back(step.has_sum() ? sum : sum / static_cast<double>(members.size()));
  }
  return exact ? ArrayOf(output.desc, output.values) : Inexact(std::move(output), real);
}

size_t FirstExtreme(const std::vector<double>& values, bool least) {
  size_t best = 0;
  for (size_t i = 1; i < values.size() && !std::isnan(values[best]); ++i) {
    if (std::isnan(values[i]) || (least ? values[i] < values[best] : values[i] > values[best])) {
      best = i;
    }
  }
  return best;
}

Array MinOrMaxReference(const v1::Step& step, const Inputs& inputs) {
  const TensorDesc& from = inputs[0].desc;
  const Groups groups = ReducedGroups(step, inputs[0]);
  Array output{{TypeOr(FieldsOf<v1::Reduction>(step).dtype(), from.dtype), groups.shape}};
  if (output.desc.dtype == from.dtype) output.desc.quantization = from.quantization;
  for (const std::vector<double>& members : groups.members) {
    const double extreme = members[FirstExtreme(members, step.has_min())];
    output.values.push_back(Converted(from, output.desc, extreme));
  }
  return output;
}

Array ArgReductionReference(const v1::Step& step, const Inputs& inputs) {
  const auto& search = FieldsOf<v1::ArgReduction>(step);
  const Groups groups = GroupsAlong(
      inputs[0], std::vector<int>(search.has_axis() ? 1 : 0, search.axis()), search.keep_axes());
  Array output{{TypeOr(search.dtype(), kI64), groups.shape}};
  for (const std::vector<double>& members : groups.members) {
    output.values.push_back(static_cast<double>(FirstExtreme(members, step.has_argmin())));
  }
  return output;
}

std::string DrawReduction(StepDraw& draw) {
  return StrCat("keep_axes: true axes: ", draw.Below(draw.input().rank()));
}

std::string DrawArgReduction(StepDraw& draw) {
  const int axis = draw.Below(draw.input().rank());
  return StrCat("keep_axes: true axis: ", axis, draw.OneOf({"", " dtype: UINT8"}));
}

std::vector<Case> MeanExamples() {
  return {{{"mean { axes: [0, 1] }"}, {Arbitrary({kU8, {21, 37, 3}})}},
          {{"mean { axes: -1 }"}, {Arbitrary({kF32, {11, 37}})}}};
}

std::vector<Case> SumExamples() { return {{{"sum { axes: 0 }"}, {Arbitrary({kU8, {300, 96}})}}}; }
std::vector<Case> MinExamples() { return {{{"min {}"}, {Arbitrary({kI16, {7, 41}})}}}; }
std::vector<Case> MaxExamples() { return {{{"max { axes: 0 }"}, {Arbitrary({kI32, {9, 7}})}}}; }
std::vector<Case> ArgminExamples() { return {{{"argmin {}"}, {Arbitrary({kF32, {301}})}}}; }
std::vector<Case> ArgmaxExamples() {
  return {{{"argmax { axis: 1 dtype: UINT8 }"}, {Arbitrary({kF16, {9, 21}})}}};
}

const Registration kMean("mean", {.reference = SumOrMeanReference,
                                  .draw = DrawReduction,
                                  .examples = MeanExamples});
const Registration kSum("sum", {.reference = SumOrMeanReference,
                                .draw = DrawReduction,
                                .examples = SumExamples});
const Registration kMin("min", {.reference = MinOrMaxReference,
                                .draw = DrawReduction,
                                .examples = MinExamples});
const Registration kMax("max", {.reference = MinOrMaxReference,
                                .draw = DrawReduction,
                                .examples = MaxExamples});
const Registration kArgmin("argmin", {.reference = ArgReductionReference,
                                      .draw = DrawArgReduction,
                                      .examples = ArgminExamples});
const Registration kArgmax("argmax", {.reference = ArgReductionReference,
                                      .draw = DrawArgReduction,
                                      .examples = ArgmaxExamples});

using ReductionTest = OpTest;

TEST_F(ReductionTest, AveragesAlongAnyAxes) {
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

TEST_F(ReductionTest, KeepsItsPrecisionOverMillionsOfValues) {
  const TensorDesc desc{kU8, {1100, 1000, 3}};
  Array expected = ArrayOf({kF32, {3}}, {253, 254, 255});
  expected.tolerance = 1e-4;
  Add({"mean { axes: [0, 1] }"},
      {ViewOf(ArrayOf({kU8, {3}}, {253, 254, 255}), desc.shape, {0, 0, 1})}, expected);
  Check({.guarded = false});
}

TEST_F(ReductionTest, GivesTheSameBitsWhateverTheStrides) {
  const Array planes = Random({kF32, {3, 99, 90}});
  Add({{R"(transpose { perm: [1, 2, 0] } name: "t")", "mean { axes: [0, 1] }"}, {planes}});
  Add({{R"(transpose { perm: [1, 2, 0] } name: "t")", "mean { axes: [0, 1] }"},
       {planes},
       std::nullopt,
       {"t"}});
  const Report report = Check();
  EXPECT_EQ(report.outcomes[0].KernelNames(), "reduce reduce");
  EXPECT_EQ(report.outcomes[0].output.values, report.outcomes[1].output.values);
}

TEST_F(ReductionTest, SumsIntegersExactly) {
  // Around a run of 16, and a part of 32768.
  for (const int64_t length : {256, 257, 271, 32767, 32768, 32769, 200'001}) {
    Add({"sum {}"}, {Random({kU8, {length}})});
  }
  for (const DataType dtype : Types({kI32, kI16})) {
    if (!IsFloat(dtype)) Add({"sum { axes: 1 }"}, {Random({dtype, {3, 9001}})});
  }
  Add({"sum {}"}, {Random({kBool, {300}})});
  Add({"sum { axes: 0 }"}, {Random({kI64, {300, 5}}, -0x1p43, 0x1p43)});
  Add({"sum { axes: 0 dtype: UINT8 }"}, {Random({kI64, {3, 50}}, -99, 200)});
  Add({"sum {}"}, {ArrayOf({kI64, {3}}, {0x1p62, 0x1p62, 0x1p62})}, ArrayOf({kI64, {}}, {-0x1p62}));
  Add({"sum { axes: 0 }"}, {Zeros({kI64, {0, 3}})});
  Add({"sum { axes: 0 }"}, {Random({kU8, {9, 7}, Quantization{0.5F, 100}})});
  Check();
}

TEST_F(ReductionTest, FindsExtremesExactly) {
  Array near = Random({kI32, {3, 9001}}, 0x1p30, 0x1p30 + 99);
  Add({"max { axes: 1 }"}, {near});
  for (const DataType dtype : Types({kI8})) {
    Add({"min { axes: 0 }"}, {Random({dtype, {5, 7, 8}})});
  }
  Add({"min { axes: 0 }"}, {Random({kI8, {5, 7, 8}, Quantization{0.5F, 3}})});
  Add({"max { axes: [0, 2] keep_axes: true }"}, {Random({kI64, {5, 7, 8}})});
  Add({"max { axes: 1 }"}, {ArrayOf({kF16, {3, 2}}, {1, kNan, -kInfinity, -kInfinity, 2, 3})});
  Add({"max { axes: 1 }"}, {Random({kU8, {5, 1, 8}})});
  EXPECT_EQ(Check().outcomes.back().launches, 0);
}

TEST_F(ReductionTest, FindsTheFirstOfEqualExtremesOrTheFirstNan) {
  Array rows = Random({kF32, {5, 9001}}, 1, 2);
  const auto put = [&](int64_t row, std::initializer_list<std::pair<int64_t, double>> values) {
    for (const auto& [column, value] : values) rows.values[9001 * row + column] = value;
  };
  put(0, {{70, 9}, {8999, 9}, {71, -9}, {9000, -9}});
  put(1, {{5, kInfinity}, {6, -kInfinity}, {8500, kNan}, {8999, kNan}});
  put(2, {{3, 0}, {4, -0.0}});
  put(3, {{9000, 3}, {8192, -3}, {7, -2}});
  Add({"argmax { axis: 1 }"}, {rows});
  Add({"argmin { axis: -1 keep_axes: true }"}, {rows});
  Add({"argmax {}"}, {rows}, ArrayOf({kI64, {}}, {9001 + 8500}));
  for (const DataType dtype : Types({kI32})) {
    Add({"argmax { axis: 0 dtype: UINT8 }"}, {Random({dtype, {256, 6, 8}}, 0x1p30, 0x1p30 + 9)});
  }
  Add({"name: 'f' flip { horizontal: true }", "argmin {}"}, {Random({kU8, {30, 41}}, 7, 99)});
  Add({"argmax { axis: 1 }"}, {Random({kI64, {9, 30}}, 0x1p50, 0x1p50 + 9)});
  Check();
}

TEST(ReductionRefusalTest, NamesTheField) {
  const TensorDesc image{kU8, {4, 5, 3}};
  ExpectRefused({
      {{"mean { axes: 3 }"}, {image}, "axes"},
      {{"mean { axes: -4 }"}, {image}, "axes"},
      {{"mean { axes: [2, -1] }"}, {image}, "twice"},
      {{"mean { axes: 0 }"}, {{kF32, {0, 3}}}, "no values"},
      {{"mean { dtype: FLOAT64 }"}, {image}, "dtype"},
      {{"sum {}"}, {{kF64, {4}}}, "FLOAT64"},
      {{"max { axes: 0 }"}, {{kF32, {0, 3}}}, "no values"},
      {{"argmax {}"}, {{kF32, {0, 3}}}, "no values"},
      {{"argmax { axis: 3 }"}, {image}, "axis: 3"},
      {{"argmin { dtype: FLOAT32 }"}, {image}, "dtype"},
      {{"argmin { dtype: UINT8 }"}, {{kU8, {257}}}, "dtype"},
  });
}

}  // namespace
}  // namespace pixmill::test
