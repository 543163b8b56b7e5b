// Compare, Select and Clamp.
#include <algorithm>
#include <cmath>

#include "tests/support/op_registry.h"
#include "tests/support/reference_tensor.h"

namespace pixmill::test {
namespace {

constexpr const char* kRelations[] = {"EQUAL",      "NOT_EQUAL", "LESS",
                                      "LESS_EQUAL", "GREATER",   "GREATER_EQUAL"};

std::string CompareStep(const char* relation) {
  return StrCat("compare { relation: ", relation, " }");
}

Array CompareReference(const v1::Step& step, const Inputs& inputs) {
  return Generate({kBool, BroadcastShapeOf(inputs)}, [&](const Shape& index) {
    const auto real = [&](const Array& input) {
      const double stored = BroadcastAt(input, index);
      return input.desc.quantization ? Real(input.desc, stored) : stored;
    };
    const double a = real(inputs[0]);
    const double b = real(inputs[1]);
    const bool holds[] = {a == b, a != b, a < b, a <= b, b < a, b <= a};
    return holds[step.compare().relation() - 1] ? 1 : 0;
  });
}

Array SelectReference(const v1::Step& /*step*/, const Inputs& inputs) {
  TensorDesc desc{MeetingType(inputs[1].desc, inputs[2].desc), BroadcastShapeOf(inputs)};
  for (const int i : {2, 1}) {
    const TensorDesc& input = inputs[i].desc;
    if (!IsFloat(desc.dtype) && input.quantization) desc.quantization = input.quantization;
  }
  return Generate(desc, [&](const Shape& index) {
    const Array& chosen = inputs[BroadcastAt(inputs[0], index) != 0 ? 1 : 2];
    return Converted(chosen.desc, desc, BroadcastAt(chosen, index));
  });
}

Array ClampReference(const v1::Step& step, const Inputs& inputs) {
  const v1::Clamp& clamp = step.clamp();
  const TensorDesc& desc = inputs[0].desc;
  return Generate(desc, [&](const Shape& index) {
    double value = inputs[0].At(index);
    if (desc.quantization) value = Real(desc, value);
    if (clamp.has_low() && value < clamp.low()) value = clamp.low();
    if (clamp.has_high() && value > clamp.high()) value = clamp.high();
    return StoreReal(desc, value);
  });
}

std::string DrawCompare(StepDraw& draw) {
  if (draw.Below(3) == 0) {
    draw.AddEarlierTensor();
  } else {
    draw.AddInput(Zeros({draw.OneOf({kF32, kU8, kI32}, 2), {draw.channels()}}));
  }
  draw.ShuffleInputs();
  return StrCat("relation: ", kRelations[draw.Below(6)]);
}

// The condition is an earlier comparison, or comes with the request.
std::string DrawSelect(StepDraw& draw) {
  if (draw.input().dtype == kBool) {
    draw.AddInput(Zeros({kU8, {}}));
  } else {
    draw.AddInput(Generate({kBool, {draw.input().shape.rbegin()[1], 1}},
                           [](const Shape& index) { return index[0] % 3 == 0 ? 1 : 0; }));
    draw.ShuffleInputs();
  }
  draw.AddInput(Zeros({draw.OneOf({kU8, kF32}, 1), {}}));
  return "";
}

std::string DrawClamp(StepDraw& draw) {
  const double low = draw.Number(-10, 100);
  return StrCat("low: ", low, " high: ", low + draw.Number(0, 100));
}

std::vector<Case> CompareExamples() {
  return {{{CompareStep("LESS")}, {Arbitrary({kU8, {417}}), Arbitrary({kU8, {417}})}},
          {{CompareStep("GREATER")}, {Arbitrary({kF32, {3, 139}}), Arbitrary({kI32, {139}})}}};
}

std::vector<Case> SelectExamples() {
  return {{{"select {}"},
           {Arbitrary({kBool, {139, 1}}), Arbitrary({kU8, {139, 3}}), Arbitrary({kU8, {}})}}};
}

std::vector<Case> ClampExamples() {
  return {{{"clamp { low: -3 high: 7.5 }"}, {Arbitrary({kF32, {3, 139}})}}};
}

const Registration kCompare("compare", {.reference = CompareReference,
                                        .draw = DrawCompare,
                                        .examples = CompareExamples});
const Registration kSelect("select", {.reference = SelectReference,
                                      .draw = DrawSelect,
                                      .examples = SelectExamples});
const Registration kClamp("clamp", {.reference = ClampReference,
                                    .draw = DrawClamp,
                                    .examples = ClampExamples});

using ChoiceTest = OpTest;

TEST_F(ChoiceTest, ComparesAnyTwoTypesExactly) {
  std::vector<std::pair<DataType, DataType>> pairs = {{kU8, kU8},   {kF32, kF32}, {kI32, kI32},
                                                      {kI32, kF32}, {kF16, kI64}, {kI64, kBool}};
  for (const DataType dtype : Types({})) pairs.insert(pairs.end(), {{dtype, kI16}, {kBool, dtype}});
  for (const char* relation : kRelations) {
    for (const auto& [a, b] : pairs) {
      Add({CompareStep(relation)}, WithEdges(Random({a, {531}}, 0, 3), Random({b, {531}}, 0, 3)));
    }
    // No FLOAT32 is the second of these.
    const Array odd = ArrayOf({kI32, {3}}, {0x1p24, 0x1p24 + 1, 0x1p24 + 2});
    Add({CompareStep(relation)}, {odd, ArrayOf({kF32, {}}, {0x1p24})});
    Add({CompareStep(relation)}, {ArrayOf({kF32, {3}}, {0x1p24, 0x1p24, 0x1p24}), odd});
    Add({CompareStep(relation)},
        {ArrayOf({kI64, {2}}, {-0x1p63, 0x1p62}), ArrayOf({kF32, {2, 1}}, {-0x1p63, 0x1p63})});
  }
  EXPECT_GE(Check().largest_batch, 6);
}

TEST_F(ChoiceTest, ComparesWithConstantsOnEitherSide) {
  const Array edges = ArrayOf({kF32, {12, 1}}, EdgesOf(kF32));
  const Array floats =
      Generate({kF32, {12, 12}}, [&](const Shape& at) { return edges.values[at[1]]; });
  const Array quantized = Random({kU8, {300}, Quantization{0.5F, 100}}, 100, 110);
  for (const char* relation : kRelations) {
    Add({CompareStep(relation)}, {floats, edges});
    Add({CompareStep(relation)}, {edges, floats});
    Add({CompareStep(relation)}, {quantized, ArrayOf({kF32, {}}, {2.5})});
    Add({CompareStep(relation)}, {Random({kU8, {300}}), ArrayOf({kI32, {}}, {256})});
  }
  Check();
}

TEST_F(ChoiceTest, SelectsWithBroadcasting) {
  const auto add = [&](DataType dtype, const Shape& condition, const Shape& a, const Shape& b) {
    Add({"select {}"}, {Random({kBool, condition}), Random({dtype, a}), Random({dtype, b})});
  };
  for (const DataType dtype : Types({kU8, kF16, kF32})) {
    for (const int64_t length : {15, 16, 17, 4095, 4096, 4097}) {
      add(dtype, {length}, {length}, {length});
    }
  }
  add(kU8, {7, 32}, {32}, {3, 7, 32});
  add(kU8, {9, 11, 1}, {9, 11, 3}, {});
  add(kF64, {9, 11, 1}, {3}, {11, 3});
  add(kI64, {2, 1, 2, 1, 2, 1, 2, 5}, {3, 1, 3, 1, 3, 1, 1}, {5});
  add(kF32, {0, 3}, {3}, {});
  const Array mask = Random({kBool, {9, 11, 1}});
  Add({"select {}"}, {mask, Random({kU8, {9, 11, 3}}), ArrayOf({kI32, {}}, {300})});
  Add({"select {}"},
      {mask, Random({kU8, {9, 11, 3}, Quantization{0.5F, 9}}), ArrayOf({kI32, {}}, {4})});
  Add({"select {}"}, {mask, Random({kU8, {3}}), Random({kF32, {11, 3}})});
  Add({"select {}"}, {mask, ArrayOf({kI32, {}}, {0x1p24 + 1}), ArrayOf({kI32, {}}, {4})});
  Add({"select {}"}, {mask, ArrayOf({kF32, {}}, {kNan}), ArrayOf({kI32, {}}, {4})});
  Check();
}

TEST_F(ChoiceTest, ClampsEveryTypeAndKeepsANan) {
  for (const char* bounds : {"low: 0.5 high: 200.7", "low: -1", "high: 16777217", "low: 1e30",
                             "low: -inf high: -inf", "low: 3 high: 3"}) {
    const std::string step = StrCat("clamp { ", bounds, " }");
    for (const DataType dtype : Types({kU8, kF16, kI32, kI64})) {
      Add({step}, {WithEdges(Random({dtype, {300}}), Random({kU8, {300}}))[0]});
    }
    Add({step}, {Random({kU8, {300}, Quantization{0.37F, 20}})});
  }
  Check();
}

TEST_F(ChoiceTest, StepsWithConstantsRideOnAProducer) {
  ExpectFused(
      {{"inputs: 'a' name: 'r' resize { width: 70 height: 33 filter: LINEAR }",
        "name: 's' clamp { low: 30 high: 120 }",
        "inputs: ['s', 'b'] name: 't' " + CompareStep("LESS"), "inputs: ['t', 'c', 'd'] select {}"},
       {Random({kU8, {20, 37, 3}}), ArrayOf({kI32, {3}}, {30, 99, 121}), ArrayOf({kU8, {}}, {255}),
        ArrayOf({kU8, {}}, {7})},
       std::nullopt,
       {"r", "s", "t"}},
      "resize");
}

TEST(ChoiceRefusalTest, NamesTheField) {
  const TensorDesc bytes{kU8, {4, 5}};
  const TensorDesc mask{kBool, {4, 5}};
  ExpectRefused({
      {{"compare {}"}, {bytes, bytes}, "relation"},
      {{CompareStep("9")}, {bytes, bytes}, "relation"},
      {{CompareStep("LESS")}, {bytes, {kU8, {4}}}, "broadcast"},
      {{CompareStep("LESS")}, {bytes, {kF64, {}}}, "FLOAT64"},
      {{"select {}"}, {bytes, bytes, bytes}, "condition"},
      {{"select {}"}, {mask, bytes}, "inputs"},
      {{"select {}"}, {{kBool, {4}}, bytes, bytes}, "broadcast"},
      {{"select {}"}, {mask, bytes, {kF64, {}}}, "FLOAT64"},
      {{"select {}"}, {mask, bytes, {kU8, {4, 5}, Quantization{2, 0}}}, "quantization"},
      {{"clamp {}"}, {bytes}, "low or high"},
      {{"clamp { low: nan }"}, {bytes}, "low"},
      {{"clamp { high: nan }"}, {bytes}, "high"},
      {{"clamp { low: 2 high: 1 }"}, {bytes}, "low"},
  });
}

}  // namespace
}  // namespace pixmill::test
