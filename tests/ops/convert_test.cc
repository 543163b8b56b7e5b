// Convert and Normalize.
#include <algorithm>
#include <cmath>

#include "tests/support/op_registry.h"
#include "tests/support/op_tester.h"

namespace pixmill::test {
namespace {

Array ConvertReference(const v1::Step& step, const Inputs& inputs) {
  const v1::Convert& convert = step.convert();
  const Array& input = inputs[0];
  const TensorDesc desc{static_cast<DataType>(convert.dtype()), input.desc.shape,
                        QuantizationIn(convert)};
  return Generate(desc,
                  [&](const Shape& index) { return Converted(input.desc, desc, input.At(index)); });
}

std::string DrawConvert(StepDraw& draw) { return draw.ResultType(); }

std::vector<Case> ConvertExamples() {
  return {{{"convert { dtype: INT64 }", "convert { dtype: BOOL }"}, {Arbitrary({kU8, {3, 139}})}}};
}

const Registration kConvert("convert", {.reference = ConvertReference,
                                        .draw = DrawConvert,
                                        .examples = ConvertExamples});

Array NormalizeReference(const v1::Step& step, const Inputs& inputs) {
  const v1::Normalize& normalize = step.normalize();
  const Array& input = inputs[0];
  const auto pick = [](const auto& values, const Shape& index, double fallback) -> double {
    if (values.empty()) return fallback;
    return values[values.size() == 1 ? 0 : static_cast<int>(index.back())];
  };
  const TensorDesc desc{TypeOr(normalize.dtype(), kF32), input.desc.shape};
  const double scale = normalize.has_scale() ? normalize.scale() : 1;
  double largest = 0;
  Array output = Generate(desc, [&](const Shape& index) {
    const double scaled = Real(input.desc, input.At(index)) * scale;
    const double mean = pick(normalize.mean(), index, 0);
    const double stddev = pick(normalize.stddev(), index, 1);
    const double magnitude = (std::abs(scaled) + std::abs(mean)) / std::abs(stddev);
    if (std::isfinite(magnitude)) largest = std::max(largest, magnitude);
    return (scaled - mean) / stddev;
  });
  // A few roundings in FLOAT32, or one in 16 bits.
  output.tolerance = largest * (desc.dtype == kF16    ? 0x1.1p-11
                                : desc.dtype == kBf16 ? 0x1.1p-8
                                                      : 0x1p-22);
  return output;
}

std::string DrawNormalize(StepDraw& draw) {
  const std::string mean = draw.Numbers(draw.channels(), 0, 30);
  const std::string stddev = draw.Numbers(draw.channels(), 0.2, 2.3);
  return StrCat("scale: 0.25 mean: ", mean, "stddev: ", stddev,
                draw.OneOf({"", "dtype: FLOAT16", "dtype: BFLOAT16"}, 1));
}

std::vector<Case> NormalizeExamples() {
  return {{{"normalize { stddev: [1, 2, 3] }"}, {Arbitrary({kU8, {67, 3}})}},
          {{"normalize {}", "transpose { perm: [2, 0, 1] }"}, {Arbitrary({kU8, {9, 37, 3}})}}};
}

std::vector<Case> TypicalNormalizations() {
  return OnPhotos({{"normalize { mean: [1, 2, 3] dtype: FLOAT16 }"},
                   {"normalize { mean: [1, 2, 3] }", "transpose { perm: [2, 0, 1] }"}});
}

const Registration kNormalize("normalize", {.reference = NormalizeReference,
                                            .draw = DrawNormalize,
                                            .examples = NormalizeExamples,
                                            .typical = TypicalNormalizations});

using ConvertTest = OpTest;

std::string Convert(DataType dtype, const char* more = "") {
  return StrCat("convert { dtype: ", NameOf(dtype), " ", more, " }");
}

constexpr const char* kImageNet =
    "normalize { scale: 0.00392156862 mean: [0.485, 0.456, 0.406] stddev: [0.229, 0.224, 0.225] }";

TEST_F(ConvertTest, RoundsHalfToEvenAndSaturates) {
  const std::vector<double> edges = {
      0.5,        1.5,         2.5,    -0.5,      -1.5,      0.49999997, 127.5,    -128.5,
      254.5,      255.5,       2049,   2051,      32767.5,   -32768.5,   65519,    65520,
      65535,      3e-8,        6.1e-5, 1e-40,     1e30,      -1e30,      16777217, 2147483520,
      2147483648, -2147483649, kNan,   kInfinity, -kInfinity};
  std::vector<std::pair<DataType, DataType>> pairs = {{kF32, kU8}, {kF32, kI32}, {kF32, kF16},
                                                      {kF16, kI8}, {kI32, kI16}, {kU8, kF32},
                                                      {kI8, kU16}, {kI32, kI32}, {kU16, kF16}};
  pairs.insert(pairs.end(), {{kF32, kBf16},
                             {kBf16, kF32},
                             {kBf16, kI16},
                             {kI32, kBf16},
                             {kF32, kBool},
                             {kI32, kBool},
                             {kBool, kF16},
                             {kBool, kU8}});
  for (const DataType other : {kU8, kI8, kU16, kI16, kI32, kF16, kBf16, kF32, kBool}) {
    pairs.insert(pairs.end(), {{other, kI64}, {kI64, other}});
  }
  for (const DataType from : Types({})) {
    for (const DataType to : Types({})) pairs.emplace_back(from, to);
    pairs.insert(pairs.end(), {{from, kBool}, {kBool, from}});
  }
  for (const auto& [from, to] : pairs) {
    Array input = Random({from, {4099}});
    for (size_t i = 0; i < edges.size(); ++i) input.values[i] = Stored(from, edges[i]);
    Add({Convert(to)}, {input});
    Add({Convert(to)}, {Random({from, {}})});
    Add({Convert(to)}, {Zeros({from, {3, 0}})});
  }
  Check();
}

TEST_F(ConvertTest, GivesWhatTorchGives) {
  const auto expect = [&](DataType from, std::vector<double> given, DataType to,
                          std::vector<double> wanted) {
    const Shape shape = {std::ssize(given)};
    Add({Convert(to)}, {Array{{from, shape}, std::move(given)}},
        Array{{to, shape}, std::move(wanted)});
  };
  expect(kF32, {257, 259, 257.01, -0x1.fefp127, 0x1.ffp127, kNan}, kBf16,
         {256, 260, 258, -0x1.fep127, kInfinity, kNan});
  expect(kF32, {0, -0.0, 0.25, -3, kNan}, kBool, {0, 0, 1, 1, 1});
  expect(kI64, {0, 256, 0x1p32, -1}, kBool, {0, 1, 1, 1});
  expect(kI32, {16777217, INT32_MIN, INT32_MAX}, kI64, {16777217, INT32_MIN, INT32_MAX});
  Check();
}

TEST_F(ConvertTest, Quantizes) {
  const Array quantized = Random({kU8, {1000}, Quantization{0.25F, 128}});
  // An odd zero point shows whether it is added before the rounding or after.
  for (const char* to : {"quantization { scale: 0.5 zero_point: 101 }",
                         "quantization { scale: 0.3 zero_point: 0 }"}) {
    Add({Convert(kU8, to)}, {quantized});
    Add({Convert(kU8, to)}, {Random({kF32, {5000}})});
    Add({Convert(kU8, to)}, {ArrayOf({kF32, {6}}, {0.25, 0.75, 0.45, 1e30, kInfinity, kNan})});
    Add({Convert(kU8, to)}, {Random({kI64, {1000}}, -100, 100)});
    Add({Convert(kU8, to), Convert(kF32)}, {Random({kU8, {1000}})});
  }
  Add({Convert(kF32)}, {quantized});
  for (const DataType dtype : {kU8, kI64, kBool}) Add({Convert(dtype)}, {quantized});
  Check();
}

TEST_F(ConvertTest, RoundsAfterEachStepOfAChain) {
  const Array floats = Random({kF32, {3000}}, -300, 300);
  Add({Convert(kU8), Convert(kF32)}, {floats});
  for (const DataType dtype : {kBf16, kBool, kI64}) Add({Convert(dtype), Convert(kF32)}, {floats});
  const Array mask = Random({kU8, {33, 47, 3}}, 0, 2);
  for (const DataType dtype : {kBf16, kBool, kI64}) {
    Add({"transpose {}", Convert(dtype)}, {mask});
    Add({"resize { filter: NEAREST width: 70 height: 9 }", Convert(dtype), "transpose {}"}, {mask});
  }
  Add({"crop { x: -2 width: 70 height: 9 fill: 7 }", Convert(kF32)}, {Random({kBool, {9, 9}})});
  Add({Convert(kF16), Convert(kI8), Convert(kF32)}, {floats});
  Add({Convert(kI32), Convert(kF32)}, {ArrayOf({kF32, {4}}, {3e9, -3e9, 2.5, kNan})});
  Add({Convert(kF32), Convert(kI32)}, {Random({kI32, {300}})});
  Check();
}

TEST_F(ConvertTest, NormalizesByTheLastAxis) {
  for (const DataType dtype : Types({kU8, kF32})) {
    for (const int64_t channels : {1, 2, 3, 4, 5, 19}) {
      std::string step = "normalize { scale: 0.5";
      for (int64_t c = 0; c < channels; ++c)
        absl::StrAppend(&step, " mean: ", 3 * c, " stddev: ", c - 0.5);
      for (const int64_t pixels : {1, 683, 2049}) {
        Add({step + " }"}, {Random({dtype, {pixels, channels}})});
      }
    }
  }
  const Array image = Random({kU8, {33, 47, 3}});
  Add({"normalize {}"}, {image});
  Add({"normalize { scale: 0 mean: 2 }"}, {image});
  Add({"normalize { mean: 127.5 stddev: [1, 2, 3] dtype: FLOAT16 }"}, {image});
  Add({"normalize { mean: 127.5 stddev: [1, 2, 3] dtype: BFLOAT16 }"}, {image});
  Add({"normalize { stddev: 4 }"}, {Random({kU8, {}})});
  Add({kImageNet}, {Random({kU8, {33, 47, 3}, Quantization{0.5F, 100}})});
  Add({kImageNet}, {Zeros({kU8, {0, 3}})});
  Check();
}

TEST_F(ConvertTest, KeepsEachChannelsValuesThroughIndexChanges) {
  const Array image = Random({kU8, {33, 67, 3}});
  Add({kImageNet}, {WithGaps(image, 0, 1)});
  Add({"flip { horizontal: true }", kImageNet}, {image});
  Add({kImageNet, "transpose {}"}, {image});
  Add({kImageNet, "transpose { perm: [2, 0, 1] }"}, {image});
  Add({kImageNet, "transpose { perm: [2, 0, 1] }", "flip { vertical: true }",
       "crop { y: 1 width: 30 height: 2 }"},
      {image});
  Add({kImageNet, "reshape { shape: [3, -1] }"}, {image});
  Check();
}

TEST_F(ConvertTest, SplitsPixelsIntoPlanesInOneLaunch) {
  const std::string planar = "transpose { perm: [0, 3, 1, 2] }";
  const Array images = Random({kU8, {2, 33, 67, 3}});
  Add({kImageNet, planar}, {images});
  Add({"crop { x: 3 y: 1 width: 50 height: 30 }", "flip { horizontal: true }", kImageNet, planar},
      {images});
  Add({"convert_color { source: BGRA target: RGB }", kImageNet, planar},
      {Random({kU8, {1, 20, 64, 4}})});
  Add({Convert(kF16), planar}, {Random({kF32, {3, 16, 9, 2}})});
  for (const Outcome& outcome : Check().outcomes) EXPECT_EQ(outcome.KernelNames(), "planes");
}

TEST(ConvertRefusalTest, NamesTheField) {
  const TensorDesc image{kU8, {4, 5, 3}};
  ExpectRefused({
      {{"convert {}"}, {image}, "dtype"},
      {{"convert { dtype: 99 }"}, {image}, "dtype"},
      {{Convert(kF64)}, {image}, "dtype"},
      {{Convert(kF32)}, {{kF64, {4}}}, "FLOAT64"},
      {{Convert(kI16, "quantization { scale: 1 }")}, {image}, "quantization"},
      {{Convert(kU8, "quantization { scale: -1 }")}, {image}, "quantization.scale"},
      {{Convert(kU8, "quantization { scale: nan }")}, {image}, "quantization.scale"},
      {{Convert(kI8, "quantization { scale: 1 zero_point: 128 }")}, {image}, "zero_point"},
      {{"normalize { mean: [1, 2] }"}, {image}, "mean"},
      {{"normalize { mean: nan }"}, {image}, "mean"},
      {{"normalize { stddev: [1, 2, 3, 4] }"}, {image}, "stddev"},
      {{"normalize { stddev: [1, 0, 3] }"}, {image}, "stddev"},
      {{"normalize { scale: inf }"}, {image}, "scale"},
      {{Convert(kF32), "normalize { dtype: UINT8 }"}, {image}, "dtype", 1},
      {{"normalize {}"}, {{kF64, {4}}}, "FLOAT64"},
      {{Convert(kBool, "quantization { scale: 1 }")}, {image}, "quantization"},
  });
}

TEST(ConvertRefusalTest, Int64AndBoolAreNotComputedWith) {
  for (const DataType dtype : {kI64, kBool}) {
    const TensorDesc image{dtype, {4, 5, 3}};
    const char* name = NameOf(dtype);
    for (const char* step :
         {"normalize {}", "resize { filter: NEAREST width: 2 }", "encode {}",
          "warp { matrix: [1, 0, 0, 0, 1, 0] }", "filter2d { kernel: 1 kernel_width: 1 }",
          "convert_color { source: RGB target: BGR }"}) {
      ExpectRefused({{{step}, {image}, name}});
    }
    const TensorDesc bytes{kU8, {4, 5}};
    const TensorDesc planes{dtype, {1, 1, 3, 3}};
    ExpectRefused({
        {{StrCat("filter2d { kernel: 1 kernel_width: 1 dtype: ", name, " }")}, {bytes}, name},
        {{"conv2d {}"}, {planes, planes}, name},
    });
  }
  const TensorDesc planes{kBf16, {1, 1, 3, 3}};
  ExpectRefused({{{"conv2d {}"}, {planes, planes}, "BFLOAT16"}});
}

}  // namespace
}  // namespace pixmill::test
