#include <algorithm>
#include <cmath>

#include "tests/support/op_registry.h"
#include "tests/support/op_tester.h"
#include "tests/support/reference_tensor.h"

namespace pixmill::test {
namespace {

template <typename T>
T Operate(v1::Step::OpCase op, T a, T b) {
  if (op == v1::Step::kAdd) return a + b;
  if (op == v1::Step::kMultiply) return a * b;
  if (op == v1::Step::kDivide) return a / b;
  if (op == v1::Step::kMinimum) return b < a || std::isnan(b) ? b : a;
  if (op == v1::Step::kMaximum) return b > a || std::isnan(b) ? b : a;
  return op == v1::Step::kSubtract ? a - b : std::abs(a - b);
}

Array ArithmeticReference(const v1::Step& step, const Inputs& inputs) {
  const v1::Step::OpCase op = step.op_case();
  const auto& arithmetic = FieldsOf<v1::Arithmetic>(step);
  const Array& a = inputs[0];
  const Array& b = inputs[1];
  DataType usual = MeetingType(a.desc, b.desc);
  if (step.has_divide() && !IsFloat(usual) && !arithmetic.has_quantization()) usual = kF32;
  const TensorDesc desc{TypeOr(arithmetic.dtype(), usual), BroadcastShapeOf(inputs),
                        QuantizationIn(arithmetic)};
  const bool in_float = step.has_divide() || IsFloat(a.desc.dtype) || IsFloat(b.desc.dtype) ||
                        a.desc.quantization || b.desc.quantization;
  return Generate(desc, [&](const Shape& index) {
    const double x = BroadcastAt(a, index);
    const double y = BroadcastAt(b, index);
    if (in_float) return StoreReal(desc, Operate(op, Real(a.desc, x), Real(b.desc, y)));
    const int64_t exact = Operate(op, static_cast<int64_t>(x), static_cast<int64_t>(y));
    if (arithmetic.overflow() == v1::Arithmetic::WRAP) {
      const int64_t lowest = LowestOf(desc.dtype);
      return static_cast<double>(((exact - lowest) & (HighestOf(desc.dtype) - lowest)) + lowest);
    }
    if (desc.dtype == kBool) return exact > 0 ? 1.0 : 0.0;
    // Through a double, a large product would be rounded twice.
    return StoreReal(desc,
                     desc.dtype == kF32 ? static_cast<float>(exact) : static_cast<double>(exact));
  });
}

std::string DrawArithmetic(StepDraw& draw) {
  if (draw.Below(3) == 0) {
    draw.AddEarlierTensor();
  } else {
    draw.AddInput(Zeros({draw.OneOf({kF32, kU8, kI16}, 2), {draw.channels()}}));
  }
  draw.ShuffleInputs();
  return draw.ResultType();
}

std::vector<Case> SubtractExamples() {
  const Array rows = Arbitrary({kU8, {3, 139}});
  return {{{"subtract {}"}, {rows, WithGaps(Arbitrary(rows.desc), 0, 1)}}};
}

std::vector<Case> TypicalSubtractions() { return OnPhotos({{"inputs: ['a', 'a'] subtract {}"}}); }

std::vector<Case> AddExamples() {
  return {{{"add { dtype: FLOAT16 }"}, {Arbitrary({kI16, {3, 139}}), Arbitrary({kF16, {139}})}}};
}

std::vector<Case> MultiplyExamples() {
  return {
      {{"multiply { overflow: WRAP }"}, {Arbitrary({kI32, {70, 1}}), Arbitrary({kI32, {70, 3}})}}};
}

std::vector<Case> AbsDiffExamples() {
  return {{{"abs_diff {}"}, {Arbitrary({kU8, {67, 3}}), Arbitrary({kU8, {3}})}}};
}

std::vector<Case> DivideExamples() {
  return {{{"divide {}"}, {Arbitrary({kU8, {3, 139}}), Arbitrary({kI64, {3, 1}})}}};
}

std::vector<Case> MinimumExamples() {
  return {{{"minimum {}"}, {Arbitrary({kI64, {3, 139}}), Arbitrary({kI64, {139}})}}};
}

std::vector<Case> MaximumExamples() {
  return {{{"maximum {}"}, {Arbitrary({kU8, {417}}), Arbitrary({kU8, {417}})}}};
}

const Registration kDivide("divide", {.reference = ArithmeticReference,
                                      .draw = DrawArithmetic,
                                      .examples = DivideExamples});
const Registration kMinimum("minimum", {.reference = ArithmeticReference,
                                        .draw = DrawArithmetic,
                                        .examples = MinimumExamples});
const Registration kMaximum("maximum", {.reference = ArithmeticReference,
                                        .draw = DrawArithmetic,
                                        .examples = MaximumExamples});
const Registration kSubtract("subtract", {.reference = ArithmeticReference,
                                          .draw = DrawArithmetic,
                                          .examples = SubtractExamples,
                                          .typical = TypicalSubtractions});
const Registration kAdd("add", {.reference = ArithmeticReference,
                                .draw = DrawArithmetic,
                                .examples = AddExamples});
const Registration kMultiply("multiply", {.reference = ArithmeticReference,
                                          .draw = DrawArithmetic,
                                          .examples = MultiplyExamples});
const Registration kAbsDiff("abs_diff", {.reference = ArithmeticReference,
                                         .draw = DrawArithmetic,
                                         .examples = AbsDiffExamples});

constexpr const char* kOperations[] = {"subtract", "add",     "multiply",
                                       "abs_diff", "minimum", "maximum"};

class ArithmeticTest : public OpTest {
 protected:
  // Random values, after every pairing of the two types' edge values.
  std::vector<Array> Operands(DataType a, DataType b) {
    return WithEdges(Random({a, {1031}}), Random({b, {1031}}));
  }
};

TEST_F(ArithmeticTest, SaturatesOrWrapsInEveryType) {
  for (const DataType dtype : {kU8, kI8, kU16, kI16, kI32, kF16, kBf16, kF32}) {
    Add({"subtract {}"}, Operands(dtype, dtype));
  }
  for (const char* operation : kOperations) {
    for (const DataType dtype : Types({kU8})) {
      Add({StrCat(operation, " {}")}, Operands(dtype, dtype));
    }
    for (const DataType dtype : Types({})) {
      if (IsFloat(dtype)) continue;
      Add({StrCat(operation, " { overflow: WRAP }")}, Operands(dtype, dtype));
    }
  }
  Add({"subtract { overflow: WRAP }"}, Operands(kU8, kU8));
  Add({"multiply { overflow: WRAP }"}, Operands(kI32, kI32));
  Add({"multiply {}"}, Operands(kU16, kU16));
  Add({"abs_diff {}"}, Operands(kI32, kI32));
  Check();
}

TEST_F(ArithmeticTest, TakesExtremesExactlyAndKeepsANan) {
  Add({"minimum {}"}, Operands(kF32, kF32));
  Add({"maximum {}"}, Operands(kF32, kF32));
  Add({"maximum { dtype: INT32 }"}, Operands(kI32, kI16));
  Check();
}

TEST_F(ArithmeticTest, DividesInFloat) {
  for (const DataType dtype : Types({kU8, kF32})) {
    Add({"divide {}"}, Operands(dtype, dtype));
    const Array image = Random({dtype, {19, 23, 3}});
    const Array channels = ArrayOf({dtype, {3}}, {3, 0, 7});
    Add({"divide {}"}, {image, channels});
    if (dtype == kF32) Add({"divide {}"}, {channels, image});
  }
  Add({"divide { dtype: UINT8 }"},
      {ArrayOf({kU8, {6}}, {5, 7, 9, 0, 200, 255}), ArrayOf({kU8, {6}}, {2, 2, 0, 0, 3, 1})},
      ArrayOf({kU8, {6}}, {2, 4, 255, 0, 67, 255}));
  Check();
}

TEST_F(ArithmeticTest, ComputesExactlyWithInt64AndBool) {
  for (const char* operation : kOperations) {
    const std::string step = StrCat(operation, " {}");
    Add({step}, {Random({kI64, {5, 300}}, -9e7, 9e7), Random({kI64, {300}}, -9e7, 9e7)});
    Add({StrCat(operation, " { dtype: INT64 }")}, Operands(kI32, kI8));
    for (const char* overflow : {"WRAP", "SATURATE"}) {
      Add({StrCat(operation, " { dtype: INT16 overflow: ", overflow, " }")}, Operands(kU8, kI64));
    }
  }
  Add({"multiply {}"}, Operands(kBool, kU8));
  Add({"maximum {}"}, Operands(kBool, kBool));
  Add({"multiply {}"}, {Random({kI64, {100}}), ArrayOf({kF32, {}}, {0.5})});
  const auto longs = [](std::vector<double> values) { return ArrayOf({kI64, {3}}, values); };
  const Inputs large = {longs({0x1p62, -0x1p63, 0x1p62}), longs({0x1.8p62, 0x1p62, -0x1p63})};
  Add({"add {}"}, large, longs({0x1p63, -0x1p62, -0x1p62}));
  Add({"add { overflow: WRAP }"}, large, longs({-0x1.8p62, -0x1p62, -0x1p62}));
  Add({"subtract {}"}, large, longs({-0x1p61, -0x1p63, 0x1p63}));
  Add({"multiply {}"}, large, longs({0x1p63, -0x1p63, -0x1p63}));
  Add({"abs_diff {}"}, large, longs({0x1p61, 0x1p63, 0x1p63}));
  Check();
}

TEST_F(ArithmeticTest, ANumberTakesTheTensorsTypeAndRidesOnItsProducer) {
  ExpectFused(
      {{"inputs: 'a' name: 'r' resize { width: 70 height: 33 filter: LINEAR }",
        "inputs: ['b', 'r'] name: 's' subtract {}", "inputs: ['s', 'c'] name: 't' maximum {}",
        "inputs: ['t', 'b'] divide { dtype: UINT8 }"},
       {Random({kU8, {20, 37, 3}}), ArrayOf({kI32, {}}, {300}), ArrayOf({kI32, {}}, {99})},
       std::nullopt,
       {"r", "s", "t"}},
      "resize");
  Add({"subtract {}"}, {ArrayOf({kI32, {}}, {255}), ArrayOf({kU8, {2}}, {5, 255})},
      ArrayOf({kU8, {2}}, {250, 0}));
  Add({"multiply {}"}, {ArrayOf({kU8, {2}}, {5, 255}), ArrayOf({kF32, {}}, {0.5})},
      ArrayOf({kF32, {2}}, {2.5, 127.5}));
  Check();
}

TEST_F(ArithmeticTest, MixesTypes) {
  Add({"subtract { dtype: INT16 }"}, Operands(kU8, kU8));
  Add({"multiply { dtype: UINT8 }"}, Operands(kU8, kF32));
  Add({"add { dtype: INT32 }"}, Operands(kF16, kI32));
  Add({"add { dtype: BFLOAT16 }", "convert { dtype: FLOAT32 }"}, Operands(kU8, kI16));
  Add({"multiply { dtype: FLOAT32 }"}, Operands(kI32, kU16));
  for (const DataType a : Types({})) {
    for (const DataType result : Types({})) {
      Add({StrCat("subtract { dtype: ", NameOf(result), " }")}, Operands(a, kI16));
      Add({StrCat("multiply { dtype: ", NameOf(result), " }")}, Operands(kI8, a));
    }
  }
  Check();
}

TEST_F(ArithmeticTest, CoversEveryLengthAroundAChunkAndAGroup) {
  for (const DataType dtype : Types({kU8, kF32})) {
    for (const int64_t length : {65, 79, 80, 81, 2047, 2048, 2049, 8191, 8192, 8193, 70001}) {
      Add({"subtract {}"}, {Random({dtype, {length}}), Random({dtype, {length}})});
    }
  }
  EXPECT_GE(Check().largest_batch, 11);
}

TEST_F(ArithmeticTest, Broadcasts) {
  const std::vector<std::pair<Shape, Shape>> shapes = {
      {{7, 131}, {131}},
      {{70, 33}, {70, 1}},
      {{70, 1}, {1, 67}},
      {{2, 9, 11, 3}, {9, 11, 3}},
      {{9, 11, 3}, {9, 11, 1}},
      {{3, 1, 5}, {4, 1}},
      {{0, 70}, {70}},
      {{1, 5}, {0, 1}},
      {{2, 1, 2, 1, 2, 1, 2, 5}, {3, 1, 3, 1, 3, 1, 1}}};
  for (const DataType dtype : Types({kU8, kF32})) {
    for (const auto& [a, b] : shapes) {
      Add({"subtract {}"}, {Random({dtype, a}), Random({dtype, b})});
      Add({"subtract {}"}, {Random({dtype, b}), Random({dtype, a})});
    }
  }
  Check();
}

// A few values that come with the request travel as a pointwise step.
TEST_F(ArithmeticTest, TakesScalarsAndChannelValuesOnEitherSide) {
  for (const char* operation : kOperations) {
    for (const DataType dtype : Types({kU8, kF32})) {
      const Array image = Random({dtype, {19, 23, 3}});
      const std::string step = StrCat(operation, " {}");
      for (const Shape& shape : {Shape{}, {3}, {23, 1}, {19, 1, 1}}) {
        Add({step}, {image, Random({dtype, shape})});
        Add({step}, {Random({dtype, shape}), image});
      }
      Add({step}, {Random({dtype, {}}), Random({dtype, {}})});
      Add({StrCat(operation, " { dtype: UINT8 }")}, {image, ArrayOf({kF32, {3}}, {0.5, kNan, -2})});
    }
  }
  Add({"subtract {}"}, {Random({kI32, {100}}), ArrayOf({kI32, {}}, {16777217})});
  Add({"multiply {}"}, {Random({kU16, {100}}), ArrayOf({kU16, {}}, {3})});
  Check();
}

TEST_F(ArithmeticTest, ReadsUnalignedAndMirroredRows) {
  for (const DataType dtype : Types({kU8, kF32})) {
    const Array wide = Random({dtype, {9, 160}});
    const Array narrow = Random({dtype, {7, 139}});
    for (const int64_t shift : {1, 2, 3, 7, 16}) {
      Add({"subtract {}"}, {WithGaps(narrow, 0, shift), Random({dtype, {7, 139}})});
      Add({StrCat("inputs: 'a' name: 'part' crop { x: ", shift, " y: 1 width: 139 height: 7 }"),
           "inputs: ['b', 'part'] subtract {}"},
          {wide, narrow});
    }
    for (const char* flip : {"flip { horizontal: true }", "flip { vertical: true }"}) {
      Add({StrCat("name: 'flipped' ", flip), "inputs: ['flipped', 'a'] subtract {}"}, {wide});
      Add({"subtract {}", flip, "crop { x: 3 y: 2 width: 130 height: 4 }", "transpose {}"},
          {narrow, Random({dtype, {139}})});
    }
  }
  Check();
}

TEST_F(ArithmeticTest, WorksOnTheRealValuesOfQuantizedInputs) {
  const Array a = Random({kU8, {3001}, Quantization{0.25F, 128}});
  const Array b = Random({kU8, {3001}, Quantization{0.037F, 3}});
  const char* quantized = "subtract { quantization { scale: 0.5 zero_point: 101 } }";
  Add({quantized}, {a, b});
  Add({quantized}, {a, Random({kU8, {3001}})});
  Add({quantized}, {a, Random({kU8, {1}, Quantization{0.25F, 3}})});
  Add({quantized}, {Random({kU8, {3001}}), Random({kU8, {3001}})});
  Add({"multiply { dtype: FLOAT32 }"}, {Random({kI8, {3001}, Quantization{0.1F, -5}}), b});
  Check();
}

TEST(ArithmeticRefusalTest, NamesTheField) {
  const TensorDesc bytes{kU8, {4, 5}};
  const TensorDesc floats{kF32, {4, 5}};
  const TensorDesc quantized{kU8, {4, 5}, Quantization{2, 0}};
  for (const char* operation : kOperations) {
    const auto with = [&](const char* fields) { return StrCat(operation, " { ", fields, " }"); };
    ExpectRefused({
        {{with("")}, {bytes}, "inputs"},
        {{with("")}, {bytes, bytes, bytes}, "inputs"},
        {{with("")}, {bytes, {kU8, {4}}}, "broadcast"},
        {{with("")}, {bytes, {kU8, {0, 5}}}, "broadcast"},
        {{with("")}, {bytes, floats}, "dtype"},
        {{with("dtype: FLOAT64")}, {floats, floats}, "dtype"},
        {{with("dtype: 99")}, {floats, floats}, "dtype"},
        {{with("dtype: FLOAT32")}, {floats, {kF64, {1}}}, "FLOAT64"},
        {{with("overflow: 7")}, {bytes, bytes}, "overflow"},
        {{with("overflow: WRAP")}, {floats, floats}, "overflow"},
        {{with("overflow: WRAP quantization { scale: 1 }")}, {quantized, bytes}, "overflow"},
        {{with("")}, {bytes, quantized}, "quantization"},
        {{with("quantization { scale: 1 }")}, {floats, floats}, "quantization"},
        {{with("")},
         {{kU8, {100000, 1}}, {kU8, {100000}}},
         "max-tensor-bytes",
         0,
         Reason::kOverLimit},
    });
  }
  ExpectRefused({
      {{"divide { overflow: WRAP dtype: UINT8 }"}, {bytes, bytes}, "overflow"},
      {{"add { overflow: WRAP dtype: BOOL }"}, {bytes, bytes}, "overflow"},
      {{"divide {}"}, {bytes, {kF64, {}}}, "FLOAT64"},
  });
}

}  // namespace
}  // namespace pixmill::test
