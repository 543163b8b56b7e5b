#include "tests/support/op_registry.h"
#include "tests/support/op_request.h"
#include "tests/support/op_tester.h"

namespace pixmill::test {
namespace {

Array ConcatReference(const v1::Step& step, const Inputs& inputs) {
  const v1::Concat& concat = step.concat();
  const int rank = inputs[0].desc.rank() + (concat.stack() ? 1 : 0);
  const int axis = (concat.axis() + rank) % rank;
  std::vector<Array> parts;
  int64_t length = 0;
  for (const Array& input : inputs) {
    Shape& shape = parts.emplace_back(input).desc.shape;
    if (concat.stack()) shape.insert(shape.begin() + axis, 1);
    length += shape[axis];
  }
  TensorDesc desc = parts[0].desc;
  desc.shape[axis] = length;
  if (concat.has_quantization()) desc.quantization = QuantizationIn(concat);
  return Generate(desc, [&](Shape index) {
    const Array* part = parts.data();
    for (; index[axis] >= part->desc.shape[axis]; ++part) index[axis] -= part->desc.shape[axis];
    return Converted(part->desc, desc, part->At(index));
  });
}

std::string DrawConcat(StepDraw& draw) {
  draw.AddEarlierTensor();
  draw.ShuffleInputs();
  return StrCat("axis: ", draw.Below(3));
}

std::vector<Case> ConcatExamples() {
  const Array quantized = Arbitrary({kU8, {70, 3}, Quantization{0.5F, 3}});
  const char* requantize = "quantization { scale: 2 zero_point: 1 } }";
  return {
      {{"concat { axis: 1 }"}, {Arbitrary({kU8, {5, 131}}), Arbitrary({kU8, {5, 3}})}},
      {{StrCat("concat { axis: 0 ", requantize)}, {quantized, quantized}},
      {{StrCat("concat { axis: 1 ", requantize)}, {quantized, quantized}},
      {{"inputs: ['a', 'b', 'a', 'a', 'b'] concat { axis: 1 }"},
       {Arbitrary({kU8, {67, 1}}), Arbitrary({kU8, {67, 3}})}},
  };
}

std::vector<Case> TypicalConcats() {
  const Array photo = Zeros({kU8, {300, 400, 3}});
  return {{{"concat { axis: 1 }"}, {photo, photo}},
          {{"concat { axis: 2 }"}, {photo, photo}},
          {{"inputs: ['a', 'a', 'a', 'a', 'a'] concat { axis: 2 }"}, {photo}}};
}

const Registration kConcat("concat", {.reference = ConcatReference,
                                      .only_moves = true,
                                      .draw = DrawConcat,
                                      .examples = ConcatExamples,
                                      .typical = TypicalConcats});

using ConcatTest = OpTest;

std::string Along(int axis, const char* more = "") {
  return StrCat("concat { axis: ", axis, " ", more, " }");
}

TEST_F(ConcatTest, JoinsAlongEachAxis) {
  for (const DataType dtype : {kU8, kI8, kU16, kI16, kI32, kF16, kF32, kF64, kBf16, kI64, kBool}) {
    for (int axis = 0; axis < 4; ++axis) {
      std::vector<Array> inputs;
      for (const int64_t size : {1, 19, 6}) {
        Shape shape = {2, 5, 7, 3};
        shape[axis] = size;
        inputs.push_back(Random({dtype, shape}));
      }
      Add({Along(dtype == kU8 ? axis - 4 : axis)}, inputs);
    }
  }
  EXPECT_GT(Check().largest_batch, 1);
}

TEST_F(ConcatTest, JoinsRunsAtEveryAlignment) {
  for (int64_t first = 1; first <= 33; ++first) {
    Add({Along(1)}, {Random({kU8, {3, first}}), Random({kU8, {3, 300 + first % 5}})});
  }
  for (const int64_t length : {4095, 4096, 8177, 8192, 8193, 16385}) {
    Add({Along(0)}, {Random({kU8, {length}}), Random({kU8, {length}})});
    Add({Along(1)}, {Random({kF16, {2, 3}}), Random({kF16, {2, length}})});
  }
  Check();
}

TEST_F(ConcatTest, InterleavesChannels) {
  for (const DataType dtype : Types({kU8, kF32})) {
    for (const Shape& channels : {Shape{3, 1}, {1, 2}, {1, 1, 1}, {19, 4, 5}, {1, 1, 1, 1, 1}}) {
      for (const int64_t pixels : {1, 15, 1025, 5463}) {
        std::vector<Array> inputs;
        for (const int64_t count : channels) inputs.push_back(Random({dtype, {pixels, count}}));
        Add({Along(-1)}, inputs);
      }
    }
  }
  Check();
}

TEST(ConcatPlanTest, NeedsNoLargerTensorThanItsOutput) {
  const Case narrow{{Along(1)}, std::vector(5, Zeros({kU8, {205, 1}}))};
  const auto planned = StartPlanning(narrow, {.max_tensor_bytes = 1025}).value();
  EXPECT_EQ(planned->planner->Next(DefaultTraits()).status(), OkStatus());
}

TEST_F(ConcatTest, InterleavesManyNarrowInputsInTiles) {
  const auto add = [&](DataType dtype, const Shape& outer, int count, int widest) {
    std::vector<Array> inputs;
    for (int i = 0; i < count; ++i) {
      Shape shape = outer;
      shape.push_back(1 + i % widest);
      inputs.push_back(i == 1 ? WithGaps(Random({dtype, shape}), 0, 1) : Random({dtype, shape}));
    }
    Add({Along(-1)}, inputs);
  };
  for (const int64_t pixels : {64, 1023, 1024, 1025}) add(kU8, {pixels}, 16, 1);
  add(kU8, {13, 41}, 64, 1);
  add(kU8, {70}, 512, 1);
  add(kU8, {13, 41}, 23, 7);
  add(kF16, {901}, 9, 3);
  add(kF32, {13, 41}, 17, 1);
  add(kF64, {333}, 5, 2);
  Add({"inputs: ['a', 'b', 'a', 'b', 'a'] " + Along(1, "stack: true quantization { scale: 2 }")},
      {Random({kU8, {99, 2, 3}, Quantization{0.5F, 10}}), Random({kU8, {99, 2, 3}})});
  for (const Outcome& outcome : Check().outcomes) {
    EXPECT_EQ(outcome.KernelNames(), "concat interleave");
  }
}

TEST_F(ConcatTest, Stacks) {
  for (int axis = -3; axis < 3; ++axis) {
    Add({Along(axis, "stack: true")}, {Random({kU8, {9, 70}}), Random({kU8, {9, 70}})});
  }
  Add({Along(0, "stack: true")}, {Random({kF32, {}}), Random({kF32, {}})});
  Add({Along(0, "stack: true")}, {Random({kU8, {4, 5, 3}})});
  Check();
}

TEST_F(ConcatTest, ReadsViewsWhereTheyLie) {
  const std::vector<Array> images = {Random({kU8, {9, 50, 3}}), Random({kU8, {7, 43, 3}})};
  const std::string crop = "inputs: 'a' name: 'part' crop { x: 5 y: 1 width: 43 height: 7 }";
  for (int axis = 0; axis < 3; ++axis) {
    const std::string join = "inputs: ['part', 'b', 'other'] " + Along(axis);
    Add({crop, "name: 'other' flip { vertical: true }", join}, images);
    Add({crop, "name: 'other' flip { horizontal: true }", join}, images);
    Add({Along(axis)}, {WithGaps(images[1], 0, 1), WithGaps(images[1], 1, 1)});
    Add({Along(axis)},
        {ViewOf(images[0], {7, 43, 3}, {0, 3, 1}), ViewOf(images[0], {7, 43, 3}, {1, 0, 0})});
    Add({"inputs: ['a', 'a'] " + Along(axis)}, {images[0]});
  }
  Check();
}

TEST_F(ConcatTest, Requantizes) {
  const char* to = "quantization { scale: 0.5 zero_point: 10 }";
  for (const DataType dtype : {kU8, kI8}) {
    for (const int axis : {0, 1}) {
      // Kept as it is, halved with many ties, and saturated.
      Add({Along(axis, to)}, {Random({dtype, {301, 3}, Quantization{0.5F, 10}}),
                              Random({dtype, {301, 3}, Quantization{0.25F, 101}}),
                              Random({dtype, {301, 3}, Quantization{1.7F, 60}})});
      Add({Along(axis, to)}, {Random({dtype, {301, 3}}), Random({dtype, {301, 3}}),
                              Random({dtype, {301, 3}, Quantization{0.037F, 0}})});
    }
    const Array same = Random({dtype, {40, 3}, Quantization{0.1F, 7}});
    Add({Along(0)}, {same, same});
  }
  Check();
}

TEST_F(ConcatTest, TakesEmptyInputsAndManyInputs) {
  Add({Along(1)}, {Zeros({kF32, {5, 0}}), Random({kF32, {5, 90}}), Zeros({kF32, {5, 0}})});
  Add({Along(1)}, {Zeros({kU8, {0, 2}}), Zeros({kU8, {0, 3}})});
  Add({Along(0)}, {Zeros({kU8, {0}})});
  std::vector<Array> many;
  for (int64_t i = 0; i < 100; ++i) many.push_back(Random({kU16, {3, i % 7}}));
  Add({Along(1)}, many);
  EXPECT_EQ(Check().outcomes.back().launches, 1);
}

TEST(ConcatRefusalTest, NamesTheField) {
  const TensorDesc plain{kU8, {4, 5}};
  ExpectRefused({
      {{Along(2)}, {plain, plain}, "axis"},
      {{Along(-3)}, {plain, plain}, "axis"},
      {{Along(3, "stack: true")}, {plain, plain}, "axis"},
      {{Along(0)}, {{kU8, {}}}, "axis"},
      {{Along(0, "stack: true")}, {{kU8, {1, 1, 1, 1, 1, 1, 1, 1}}}, "stack"},
      {{Along(0, "stack: true")}, {plain, {kU8, {3, 5}}}, "shape"},
      {{Along(0)}, {plain, {kU8, {4, 6}}}, "shape"},
      {{Along(0)}, {plain, {kU8, {4, 5, 1}}}, "shape"},
      {{Along(0)}, {plain, {kI8, {4, 5}}}, "dtype"},
      {{Along(0)}, {plain, {kU8, {4, 5}, Quantization{2, 0}}}, "quantization"},
      {{Along(0, "quantization { scale: 0 }")}, {plain}, "quantization.scale"},
      {{Along(0, "quantization { scale: 1 zero_point: 256 }")}, {plain}, "zero_point"},
      {{Along(0, "quantization { scale: 1 }")}, {{kF32, {4}}}, "quantization"},
  });
}

}  // namespace
}  // namespace pixmill::test
