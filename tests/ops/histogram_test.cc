#include <numeric>

#include "tests/support/op_registry.h"

namespace pixmill::test {
namespace {

Array HistogramReference(const v1::Step& step, const Inputs& inputs) {
  const Array& input = inputs[0];
  const int rank = input.desc.rank();
  std::vector<bool> counted(rank, step.histogram().axes().empty());
  for (const int axis : step.histogram().axes()) counted[(axis + rank) % rank] = true;
  const auto kept_of = [&](const Shape& list, int64_t last) {
    Shape kept;
    for (int axis = 0; axis < rank; ++axis) {
      if (!counted[axis]) kept.push_back(list[axis]);
    }
    kept.push_back(last);
    return kept;
  };
  Array output = Zeros({kI32, kept_of(input.desc.shape, 256)});
  const Shape strides = DenseStrides(output.desc.shape);
  Generate(input.desc, [&](const Shape& index) {
    const Shape bin = kept_of(index, static_cast<int64_t>(input.At(index)));
    return ++output.values[std::inner_product(bin.begin(), bin.end(), strides.begin(), int64_t{0})];
  });
  return output;
}

std::string DrawHistogram(StepDraw& draw) { return draw.OneOf<const char*>({"axes: [0, 1]", ""}); }

std::vector<Case> HistogramExamples() {
  return {{{"histogram { axes: [0, 1] }"}, {Arbitrary({kU8, {11, 37, 3}})}},
          {{"histogram {}"}, {Arbitrary({kU8, {33'000}})}}};
}

const Registration kHistogram("histogram", {.reference = HistogramReference,
                                            .draw = DrawHistogram,
                                            .examples = HistogramExamples});

using HistogramTest = OpTest;

TEST_F(HistogramTest, CountsAlongAnyAxes) {
  for (const char* axes : {"", "axes: [0, 1]", "axes: [0, -1]"}) {
    for (const int64_t side : {1, 30, 260}) {
      Add({StrCat("histogram { ", axes, " }")}, {WithGaps(Random({kU8, {side, side, 3}}), 0, 1)});
    }
  }
  Add({"histogram { axes: 1 }"}, {Zeros({kU8, {0, 4}})});
  Check();
}

TEST(HistogramRefusalTest, NamesTheField) {
  ExpectRefused({
      {{"histogram {}"}, {{kF32, {4}}}, "UINT8"},
      {{"histogram { axes: 1 }"}, {{kU8, {4}}}, "axes"},
  });
}

}  // namespace
}  // namespace pixmill::test
